"""Joint factorization of meter loads, `U_i ~ V_i S`.

- `loads` (U): float32, shape `(meter_count, day_count, slot_count)`, NaN where a reading is missing
- `meter_factors` (V): shape `(meter_count, slot_count, rank)`
- `date_factors` (S), shared by all meters: shape `(rank, day_count)`
"""
