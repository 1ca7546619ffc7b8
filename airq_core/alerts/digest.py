"""Combine a channel's pending notices into one message that is within its size limit."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

from airq_core.alerts.wording import format_footer
from airq_core.domain.episode import Brief, Notice
from airq_core.i18n.catalogue import Language
from airq_core.i18n.translator import Translator

# A digest of more notices than this lists their briefs instead of their full texts.
MAX_FULL_NOTICES = 3


def compose_digest(
    notices: Mapping[int, Notice], language: Language, is_within_size_limit: Callable[[str], bool]
) -> tuple[str, str, list[int]]:
    """Return a title and body that together satisfy `is_within_size_limit`, and the IDs of the notices they cover.

    Detail is dropped before any city is. If even the names do not fit, the lowest-ranked notices are left for another
    message. A single notice is returned unchanged, whatever its size.
    """
    _ = Translator(language)
    ranked_ids = sorted(notices, key=lambda notice_id: _get_rank(notices[notice_id]), reverse=True)
    for count in range(len(ranked_ids), 0, -1):
        included_ids = ranked_ids[:count]
        distinct_notices = _deduplicate_notices([notices[notice_id] for notice_id in included_ids])
        if len(distinct_notices) == 1:
            break
        title = _("Air-quality alerts: {count} changes", count=len(distinct_notices))
        origins = [datetime.fromisoformat(notice.brief.origin) for notice in distinct_notices if notice.brief]
        footer = format_footer(_, origins)
        for paragraphs in _generate_layouts(distinct_notices, _):
            body = "\n".join([*paragraphs, footer])
            if is_within_size_limit(f"{title}\n{body}"):
                return title, body, included_ids
    return distinct_notices[0].title, distinct_notices[0].body, included_ids


def _get_rank(notice: Notice) -> list[float]:
    """Return the sort key of `notice`. One without a brief ranks lowest."""
    return notice.brief.rank if notice.brief else []


def _deduplicate_notices(notices: Sequence[Notice]) -> list[Notice]:
    """Keep one notice for each title and body. Cities that lose their data together have identical notices."""
    return list({(notice.title, notice.body): notice for notice in notices}.values())


def _generate_layouts(notices: Sequence[Notice], _: Translator) -> Iterator[list[str]]:
    """Yield alternative lists of paragraphs for a digest of the ranked `notices`, from the longest to the shortest."""
    if len(notices) <= MAX_FULL_NOTICES:
        yield [_format_without_footer(notice) for notice in notices]

    briefs = [notice.brief for notice in notices if notice.brief]
    full_texts = [_format_without_footer(notice) for notice in notices if not notice.brief]
    briefs_by_heading = defaultdict(list)
    for brief in briefs:
        briefs_by_heading[brief.heading].append(brief)
    detailed_groups = []
    name_only_groups = []
    for heading, group in briefs_by_heading.items():
        detailed_groups.append("\n".join([heading, *(f"· {brief.place} {brief.detail}" for brief in group)]))
        name_only_groups.append(f"{heading}\n· {_.join_list(brief.place for brief in group)}")

    yield [*detailed_groups, *_collect_advice(briefs), *full_texts]
    for detailed_count in range(len(briefs_by_heading), -1, -1):
        yield [*detailed_groups[:detailed_count], *name_only_groups[detailed_count:], *full_texts]


def _collect_advice(briefs: Sequence[Brief]) -> list[str]:
    """Return all the advice of the first of `briefs`, and the distinct dust or ozone advice of the others."""
    lines = []
    for index, brief in enumerate(briefs):
        lines += brief.advice if index == 0 else brief.advice[1:]  # a brief's first line is the general advice
    return list(dict.fromkeys(lines))


def _format_without_footer(notice: Notice) -> str:
    """Return the title and body of `notice` without the body's last line, which the digest's footer replaces."""
    footer = notice.body.rpartition("\n")[2]
    return f"{notice.title}\n{notice.body.removesuffix(footer)}"
