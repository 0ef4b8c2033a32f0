# Example tariffs for `segmill load --tariffs`. Replace the prices with your own, in any currency.
# The first tariff is the baseline with which the others are compared. See docs/tariffs.md.
tariffs:
  flat:
    daily_charge: 0.5
    price: 0.25                 # per kWh imported
    export_price: 0.05          # credited per kWh exported
  time_of_use:
    daily_charge: 0.5
    price: 0.22                 # outside every window
    export_price: 0.05
    windows:
      - {days: weekdays, start: "17:00", end: "21:00", price: 0.48}
  night_saver:
    daily_charge: 0.5
    price: 0.31
    export_price: 0.05
    windows:
      - {days: all, start: "22:00", end: "06:00", price: 0.15}
