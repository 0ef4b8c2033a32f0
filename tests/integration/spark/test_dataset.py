import gc
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from segmill.errors import EmptyInputError, InputError, format_option
from segmill.options.limits import Limits
from segmill.spark.dataset import DistributedDataset
from segmill.spark.id_hashes import IdHashes


def create_dataset(frame, limits=None):
    return DistributedDataset.from_frame(frame, 5000, limits or Limits())


def list_cached_rdds(spark):
    return set(spark._jsc.getPersistentRDDs())


@pytest.mark.parametrize("driver_merge_rows", [5000, 2000], ids=["on driver", "on executors"])
def test_aggregates_merge_and_reveal_duplicates(spark, driver_merge_rows):
    frame = spark.range(0, 5000, 1, 3).union(spark.range(17, 18))
    dataset = create_dataset(frame, Limits(driver_merge_rows=driver_merge_rows))
    assert dataset.aggregate(lambda block: block[0].to_numpy().sum()) == np.arange(5000).sum() + 17
    id_hashes = dataset.aggregate(lambda block: IdHashes([block[0].to_numpy()]))
    assert id_hashes.find_duplicates().tolist() == [17]


def test_tables_match_their_aggregate_and_are_unpersisted(spark):
    def draw_numbers(block):
        numbers = np.random.default_rng().integers(10**9, size=len(block))
        return {"numbers": pa.table({"x": numbers})}, numbers.sum()

    cached_before = list_cached_rdds(spark)
    output = create_dataset(spark.range(1000)).materialize(draw_numbers, [0])
    assert output.tables["numbers"].groupBy().sum().first()[0] == output.aggregate
    (rdd_id,) = list_cached_rdds(spark) - cached_before
    del output
    gc.collect()
    deadline = time.monotonic() + 30
    while rdd_id in list_cached_rdds(spark) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert rdd_id not in list_cached_rdds(spark)


def test_equal_passes_do_not_share_a_cache(spark, tmp_path):
    def copy_block(block):
        return {"rows": block}, block[0].to_numpy().sum()

    outputs = []
    for values in ([1, 2], [3, 4]):
        pq.write_table(table := pa.table({"x": values}), tmp_path / "x.parquet")
        dataset = create_dataset(spark.read.parquet(str(tmp_path)))
        outputs.append(dataset.materialize(copy_block, table))
    assert [output.aggregate for output in outputs] == [3, 7]


def test_executor_error_keeps_its_type_and_option_placeholders(spark):
    template = f"Row 3 is wrong. Pass {format_option('missing', '未知')}."

    def raise_error(block):
        raise InputError(template)

    with pytest.raises(InputError, match=r"^Row 3 is wrong\. Pass missing='未知'\.$") as raised:
        create_dataset(spark.range(5)).aggregate(raise_error)
    assert raised.value.template == template


def test_empty_input_raises(spark):
    with pytest.raises(EmptyInputError):
        create_dataset(spark.range(5).where("id < 0")).aggregate(len)
