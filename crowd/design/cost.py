"""The cost of a study: rewards, and an estimate of the recruitment platform's fee."""

from dataclasses import dataclass

from crowd.storage.study import StudySettings


@dataclass(frozen=True)
class StudyCost:
    """Counts, and amounts in US dollars. The field names are keys of `plan --json`."""

    tasks: int
    assignments: int
    rewards_usd: float
    fee_usd: float
    total_usd: float


def estimate_cost(task_count: int, settings: StudySettings) -> StudyCost:
    """Return the rewards and the estimated fee for `task_count` tasks.

    The estimate uses MTurk's last rates: 20% of the reward, or 40% with ten or more listeners per
    clip, and at least one cent per assignment.
    """
    assignment_count = task_count * settings.listeners_per_clip
    fee_rate = 0.4 if settings.listeners_per_clip >= 10 else 0.2
    rewards_usd = round(assignment_count * settings.reward_usd, 2)
    fee_usd = round(assignment_count * max(0.01, fee_rate * settings.reward_usd), 2)
    total_usd = round(rewards_usd + fee_usd, 2)
    return StudyCost(task_count, assignment_count, rewards_usd, fee_usd, total_usd)
