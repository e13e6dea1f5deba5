"""The `new_tool` guard: a call to a tool that the baseline never called and no case expects."""

from collections.abc import Iterator

from driftgauge.core.item import Item
from driftgauge.core.report import GuardVerdict
from driftgauge.gates.guards.context import GuardContext
from driftgauge.text.formatting import format_truncated_list
from driftgauge_client.formatting import format_count

MAX_LISTED_TOOLS = 5


def check_new_tools(context: GuardContext) -> Iterator[GuardVerdict]:
    """Yield a failure if the run calls a new tool on a case that the baseline answered."""
    if not context.is_enabled("new_tool"):
        return
    tools_by_id = {
        item.id: _get_called_tools(item)
        for baseline_item, item in context.pairs
        if item.output_messages and baseline_item.display_output is not None
    }
    if not (new_tools := set[str]().union(*tools_by_id.values())):
        return
    for item in context.match.report.items:
        new_tools -= _get_called_tools(item)
    for item in (*context.report.items, *context.match.report.items):
        new_tools -= {call.name for call in item.expected_tools or ()}
    if item_ids := [id for id, tools in tools_by_id.items() if tools & new_tools]:
        names = format_truncated_list(sorted(new_tools), MAX_LISTED_TOOLS)
        reason = (
            f"{format_count(len(item_ids), 'item')} called {names}, "
            "which the baseline never called and no case expects."
        )
        yield GuardVerdict(guard="new_tool", verdict="fail", reason=reason, item_ids=item_ids)


def _get_called_tools(item: Item) -> set[str]:
    return {call.name for message in item.output_messages for call in message.tool_calls}
