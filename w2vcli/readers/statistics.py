"""The counts and diagnostics that reading a corpus produces."""

from dataclasses import dataclass, field

from w2vcli.errors import W2VError
from w2vcli.messages import Message, MessageLike, Option
from w2vcli.progress import Reporter


@dataclass
class ReadStatistics:
    """The result of one pass over a corpus. Only readers write to it.

    Attributes:
        skips_bad_records: Whether `report_bad_record` counts a record, rather than raising.
        bad_record_count: The number of skipped records.
        first_bad_record: The problem of the first of them, and its hint.
        incomplete_row_count: The number of events and edges that were skipped because an id is missing.
        matched_row_count: The number of rows that satisfy `where`.
        rejected_row_count: The number of rows that do not.
        ignored_files: The entries of directories and archives that are not corpus data.
        field_names: The fields of the current source, for error messages.
        has_read_text: Whether an earlier file was accepted as plain text.
        latest_time: The time of an ordered log's last event, in seconds or in the column's own unit.
        has_numeric_times: Whether its times are numbers or times of day, rather than dates.
        notes: The assumptions to report to the user, one for each topic.
    """

    skips_bad_records: bool = False
    bad_record_count: int = 0
    first_bad_record: MessageLike = ""
    incomplete_row_count: int = 0
    matched_row_count: int = 0
    rejected_row_count: int = 0
    ignored_files: list[str] = field(default_factory=list)
    field_names: list[str] = field(default_factory=list)
    has_read_text: bool = False
    latest_time: float | None = None
    has_numeric_times: bool = False
    notes: dict[str, MessageLike] = field(default_factory=dict)

    def report_bad_record(self, problem: MessageLike, hint: MessageLike = "Fix it") -> None:
        """Count a bad record, which the reader then replaces with an empty one. `problem` starts with its location.

        Raises:
            W2VError: `skips_bad_records` is false.
        """
        if not self.skips_bad_records:
            raise W2VError(t"{problem}.", t"{hint}, or skip such records with {Option('skip_bad', True)}.") from None
        self.bad_record_count += 1
        self.first_bad_record = self.first_bad_record or Message(t"{problem}. {hint}.")

    def describe_ignored_files(self) -> str:
        """Return a sentence that counts `ignored_files`, or "" if there are none."""
        if not (names := list(dict.fromkeys(self.ignored_files))):
            return ""
        subject = "1 file or directory that is" if len(names) == 1 else f"{len(names):,} files or directories that are"
        return f"Ignored {subject} not corpus data: {', '.join(names[:3])}{', ...' if len(names) > 3 else '.'}"

    def log_notes(self, reporter: Reporter) -> None:
        """Log the readers' assumptions, and the counts of rows that were filtered out or incomplete."""
        for note in self.notes.values():
            reporter.log_info(note)
        if row_count := self.matched_row_count + self.rejected_row_count:
            log = reporter.log_info if self.matched_row_count else reporter.log_warning
            log(t"{Option('where')} matched {self.matched_row_count:,} of {row_count:,} rows.")
        if self.incomplete_row_count:
            reporter.log_warning(f"Skipped {self.incomplete_row_count:,} rows with a missing id.")

    def check_has_matches(self) -> None:
        """Raise W2VError if `where` rejected every row."""
        if self.rejected_row_count and not self.matched_row_count:
            raise W2VError(
                t"None of the {self.rejected_row_count:,} rows matches {Option('where')}.",
                "Check its value: text is compared exactly, including case.",
            )
