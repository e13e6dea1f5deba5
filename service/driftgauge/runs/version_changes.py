"""Find the items that were measured before the subject or the judge changed its version.

Replies from several versions are either a change, such as a deployment, or a steady mixture, such
as a traffic split. A change invalidates the items before it. They are selected by their index and
not by their version, because measuring only one version's items again would bias a mixture.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from driftgauge.core.item import Item
from driftgauge.hashing import compute_hash
from driftgauge.models.secrets import mask_secrets
from driftgauge.models.session import Role
from driftgauge.serialization.schema import MAX_NAME_LENGTH

CHANGE_ALPHA = 0.01  # the significance level at which an order of versions is a change
# Concurrent calls reorder the versions around a change, so a short prefix may not be significant.
# One of up to this many items is measured again, which shows whether its version is still served.
MAX_PROBE_ITEMS = 32
UNKNOWN_VERSION = ""
MIXED_VERSION = "\0"  # replaces every version of a known mixture


def set_item_model_versions(
    item: Item,
    versions_by_role: Mapping[Role, set[str]],
    secrets: Collection[str],
    keep_existing: bool,
) -> None:
    """Store the versions in `versions_by_role` on `item`, with `secrets` masked.

    With `extend`, its existing versions are kept, because it still has scores from them.
    """
    for role, reported in versions_by_role.items():
        versions = {_shorten_version(mask_secrets(version, secrets)) for version in reported}
        if role == "subject":
            item.versions = sorted(versions.union(item.versions if keep_existing else ()))
        else:
            prior_versions = (
                item.judge_version.split(", ") if keep_existing and item.judge_version else ()
            )
            item.judge_version = ", ".join(sorted(versions.union(prior_versions)))


def _shorten_version(version: str) -> str:
    """Return at most `MAX_NAME_LENGTH` characters. A hash suffix keeps long versions distinct."""
    if len(version) <= MAX_NAME_LENGTH:
        return version
    suffix = f"...{compute_hash(version)}"
    return version[: MAX_NAME_LENGTH - len(suffix)] + suffix


@dataclass(frozen=True)
class ItemHistory:
    """Items by id: those of the resumed report, and those of this run in order of dispatch.

    `mixed_versions` are known to be served together, so their order is not a change.
    """

    resumed: Mapping[str, Item]
    dispatched: Mapping[str, Item]
    mixed_versions: Collection[str] = ()

    def filter_items(self, predicate: Callable[[Item], bool]) -> ItemHistory:
        """Return the history of the items that satisfy `predicate`."""
        return ItemHistory(
            {id: item for id, item in self.resumed.items() if predicate(item)},
            {id: item for id, item in self.dispatched.items() if predicate(item)},
            self.mixed_versions,
        )

    def group_items(self, get_key: Callable[[Item], str]) -> list[ItemHistory]:
        """Return one history for each value of `get_key`."""
        resumed, dispatched = (defaultdict[str, dict[str, Item]](dict) for _ in range(2))
        for groups, items in (resumed, self.resumed), (dispatched, self.dispatched):
            for id, item in items.items():
                groups[get_key(item)][id] = item
        return [
            ItemHistory(resumed[key], dispatched[key], self.mixed_versions)
            for key in {*resumed, *dispatched}
        ]

    def find_ids_before_subject_change(self) -> list[str]:
        """Return the ids of items from before the subject's version changed, for one model."""
        # A model that reported no version then, and reports one now, may have changed.
        unknown = {
            id: UNKNOWN_VERSION for id, item in self.resumed.items() if item.has_output_or_score
        }
        new_outputs = [
            item
            for id, item in self.dispatched.items()
            if id not in unknown and item.display_output is not None
        ]
        # So may a model that reported a version then, and reports none now.
        if new_outputs and not any(item.versions for item in new_outputs):
            return [id for id in unknown if self.resumed[id].versions]
        return self.find_ids_before_version_change(_get_subject_version, unknown)

    def find_ids_before_judge_change(self) -> list[str]:
        """Return the ids of items from before the judge's version changed."""
        judged = self.filter_items(lambda item: bool(item.judge_version) and not item.reused)
        return judged.find_ids_before_version_change(lambda item: item.judge_version, {})

    def find_ids_before_version_change(
        self, get_version: Callable[[Item], str | None], default_versions: Mapping[str, str]
    ) -> list[str]:
        """Return the ids of items from before the last change in `get_version(item)`.

        `defaults` has the version, by id, of resumed items that have none.
        """

        def get_merged_version(item: Item) -> str | None:
            version = get_version(item)
            return MIXED_VERSION if version in self.mixed_versions else version

        versions = {
            id: get_merged_version(item) or default_versions.get(id)
            for id, item in self.resumed.items()
        }
        current_versions = set[str | None]()
        for id, item in self.dispatched.items():
            version = get_merged_version(item)
            # A resumed item that was dispatched only for another role keeps its index.
            if id not in versions or (version and version != versions[id]):
                versions.pop(id, None)
                versions[id] = version
                current_versions.add(version)
        known_versions = {id: version for id, version in versions.items() if version is not None}
        if not (
            index := find_last_change_index([*known_versions.values()], current_versions - {None})
        ):
            return []
        ids = [*versions]
        first_current_id = [*known_versions][index]
        return ids[: ids.index(first_current_id)]


def find_last_change_index(
    versions: Sequence[str], current_versions: Collection[str | None]
) -> int:
    """Return the index of the first of `versions` after the last change, or 0 if there is none.

    `current_versions` are those that replied in this run. Any other version has been replaced.
    """
    indexes, total = defaultdict(list), len(versions)
    for index, version in enumerate(versions):
        indexes[version].append(index)
    change_indexes = [0]
    for version, version_indexes in indexes.items():
        first, end = version_indexes[0], version_indexes[-1] + 1
        is_replaced = bool(current_versions) and version not in current_versions
        is_concentrated = _is_concentrated_at_one_end(len(version_indexes), end, total)
        if end < total and (is_replaced or is_concentrated or end <= MAX_PROBE_ITEMS):
            change_indexes.append(end)
        if first and _is_concentrated_at_one_end(len(version_indexes), total - first, total):
            change_indexes.append(first)
    return max(change_indexes)


def collect_subject_and_judge_versions(items: Iterable[Item]) -> set[str]:
    """Return the subject's and the judge's versions that `items` record."""
    pairs = ((_get_subject_version(item), item.judge_version) for item in items)
    return {version for pair in pairs for version in pair if version}


def _is_concentrated_at_one_end(reply_count: int, span: int, total: int) -> bool:
    """Return whether `count` replies fill an end `span` of `total`, or improbably fit in it."""
    return (
        reply_count == span
        or prod((span - i) / (total - i) for i in range(reply_count)) < CHANGE_ALPHA
    )


def _get_subject_version(item: Item) -> str | None:
    return ", ".join(item.versions) or None
