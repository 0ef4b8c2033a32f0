"""All jobs, by name."""

from segmill.jobs.assign import ASSIGN_JOB
from segmill.jobs.churn.job import CHURN_JOB
from segmill.jobs.clv.job import CLV_JOB
from segmill.jobs.common.job import JobRegistry
from segmill.jobs.indicators.job import INDICATORS_JOB
from segmill.jobs.load.job import LOAD_JOB
from segmill.jobs.segment.job import SEGMENT_JOB
from segmill.jobs.value.job import VALUE_JOB

JOBS: JobRegistry = {
    VALUE_JOB.name: VALUE_JOB,
    SEGMENT_JOB.name: SEGMENT_JOB,
    LOAD_JOB.name: LOAD_JOB,
    CHURN_JOB.name: CHURN_JOB,
    CLV_JOB.name: CLV_JOB,
    INDICATORS_JOB.name: INDICATORS_JOB,
    ASSIGN_JOB.name: ASSIGN_JOB,
}
