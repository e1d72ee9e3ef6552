"""The parts of `train` that `attributes` and `align_to` add. Their modules are imported only when needed."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from w2vcli.config.fields import Options
from w2vcli.config.settings import Settings
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.attributes import NEW, ItemAttributes, merge_attributes
from w2vcli.model.model import Model
from w2vcli.progress import Reporter
from w2vcli.storage.directory import CorruptModelError, find_checkpoint, find_model, open_trained
from w2vcli.storage.overwrite import check_can_discard_checkpoint, check_can_train, log_discarded_classifier
from w2vcli.storage.writer import ModelWriter
from w2vcli.training.alignment import create_alignment_target, open_reference_model
from w2vcli.training.inputs import TrainingRequest
from w2vcli.training.planning import Plan

_OPTIONS_WITHOUT_CORPUS = "attributes", "update", "force", "encoding", "threads"


def add_attributes_and_alignment(plan: Plan, request: TrainingRequest, options: Options, reporter: Reporter) -> Plan:
    """Return `plan` with the attribute table and the alignment target in its model, so that checkpoints have them."""
    if request.run_options.resume:
        for option, part in ("attributes", plan.model.attributes), ("align_to", plan.model.alignment):
            if option in options and part is None:
                raise UsageError(t"The unfinished run was started without {Option(option)}.", "Omit it.")
        return plan
    attributes, alignment = _find_stored_attributes(request, "attributes" in options, reporter), None
    if "attributes" in options:
        attributes = _read_and_merge(options, plan.model, attributes if request.run_options.update else None)
    if attributes:
        _check_no_bootstrap(plan.settings)
    if "align_to" in options:
        alignment = create_alignment_target(open_reference_model(Path(options["align_to"])), plan)
    return replace(plan, model=replace(plan.model, attributes=attributes, alignment=alignment))


def add_attributes_without_corpus(options: Options, writer: ModelWriter, reporter: Reporter) -> None:
    """Save the stored model with the items of `options["attributes"]` pending, for the post-training step."""
    if names := [name for name, value in options.items() if name not in _OPTIONS_WITHOUT_CORPUS and value is not False]:
        raise UsageError(
            t"Without a corpus, {Option('update', True)} only adds {Option('attributes')}, so {Option(names[0])} does "
            t"not apply.",
            "Omit it, or name a corpus.",
        )
    model_directory, force = writer.model_directory, bool(options.get("force"))
    check_can_discard_checkpoint(model_directory, force)
    model = open_trained(model_directory)
    check_can_train(model_directory, model, force, is_update=True, has_corpus=True)
    _check_no_bootstrap(model.history.settings)
    attributes = _read_and_merge(options, model, model.attributes)
    log_discarded_classifier(model_directory, reporter)
    appended_count = model.attributes.appended_count if model.attributes else 0
    writer.save(replace(model, attributes=attributes.with_status(True, appended_count), classifier=None))


def _check_no_bootstrap(settings: Settings | None) -> None:
    if settings and settings.bootstrap:
        raise UsageError(
            t"A model cannot have both {Option('attributes')} and {Option('bootstrap')}: its intervals would describe "
            t"vectors without attributes.",
            t"Train one of them in another {Option('model')} directory.",
        )


def _find_stored_attributes(request: TrainingRequest, is_replaced: bool, reporter: Reporter) -> ItemAttributes | None:
    """Return the stored table as a run inherits it. A run that starts over inherits none."""
    stored = None
    with suppress(CorruptModelError):
        stored = find_model(request.model_directory, mmap=True)
        if stored is None and (checkpoint := find_checkpoint(request.model_directory, mmap=True)):
            stored = checkpoint.model
    if stored is None or stored.attributes is None:
        return None
    if request.run_options.force and request.corpus is not None and not request.reuses_vocabulary:
        if not is_replaced:
            reporter.log_warning(
                t"This discards the model's attributes. Pass {Option('attributes')} to keep using them."
            )
        return None
    table = stored.attributes
    states = table.states[:].copy() if request.run_options.update else np.full(len(table.states), NEW, np.int64)
    return ItemAttributes.create_pending(table.parse_items(), table.features[:].copy(), states)


def _read_and_merge(options: Options, model: Model, stored: ItemAttributes | None) -> ItemAttributes:
    from w2vcli.corpus.attribute_table import read_attributes

    new = read_attributes(options["attributes"], model, options.get("encoding"))
    table = merge_attributes(stored, new) if stored else new
    items = table.parse_items()
    is_known = np.array([item in model.vocabulary.index for item in items.words])
    if not is_known.any():
        raise W2VError(
            t"No item of {Option('attributes')} is in the vocabulary: its first is {items.get_word(0)[:64]!r}, and the "
            t"model's is {model.vocabulary.get_word(0)[:64]!r}.",
            "Put the item in the first column, and include items that the corpus has.",
        )
    if not np.isin(new.features, table.features[is_known.repeat(items.counts)]).any():
        raise W2VError(
            t"The items of {Option('attributes')} share no attribute with the model's items.",
            "Use the column names of the table that the model was trained with.",
        )
    return table
