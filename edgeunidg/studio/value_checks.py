"""Whether a value's regions have its classes. The site file alone cannot tell, and a camera would fail to start."""

from collections.abc import Mapping, Sequence

from edgeunidg.config import ValueConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.runtime.remote import DIGITS
from edgeunidg.studio.editing import Drawn
from edgeunidg.studio.model_view import ModelView
from edgeunidg.teaching.classes import spelt


def check_value(value: ValueConfig, models: Sequence[ModelView]) -> list[str]:
    """Of one that is about to be saved. Returns those of a meter's regions that have neither a model nor classes."""
    views = {region: model for model in models for region in model.plan.regions}
    if not views:
        raise UserError("There is no such camera with regions. Draw some, and save them first.")
    for region in value.digits or value.regions:
        if region not in views:
            raise UserError(f"There is no region {region!r}.{suggest(region, filter(None, views))}")
    if value.count:
        classes = [label for region in value.regions or views for label in views[region].running().classes()]
        if not _suits(value, classes):
            raise UserError(f"None of these regions has the class {value.count!r}.{suggest(value.count, classes)}")
    untaught = [region for region in value.digits if _is_untaught(views[region])]
    for region in value.digits:
        if region not in untaught and not _suits(value, views[region].running().classes()):
            raise UserError(
                f"{region} has other classes than digits. Give it a new model, and leave its classes empty."
            )
    return untaught


def check_regions(
    values: Mapping[str, ValueConfig], regions: Sequence[Drawn], models: Sequence[ModelView], files: Sequence[str]
) -> None:
    """Of those that are about to be saved. A model that is not running yet is taken on trust."""
    lasting = {str(x.config.model or ""): _undeclared(x) for x in models if x.runner}
    unread = {*files, *(str(x.config.model or "") for x in models)} - lasting.keys()
    for name, value in values.items():
        named = value.digits or value.regions
        own = [region for region in regions if not named or (region.was or region.name) in named]
        classes = [label for region in own for label in (*region.classes, *lasting.get(region.model, ()))]
        if not (_suits(value, classes) or any(region.model in unread for region in own) or (named and not own)):
            needed = f"the class {value.count!r}" if value.count else "the digits as classes"
            raise UserError(f"The value {name} needs regions with {needed}. Delete or change that value first.")


def _is_untaught(model: ModelView) -> bool:
    """Without a model or classes, a region shows ImageNet's labels."""
    return not model.running().classes() if model.plan.from_nothing else model.config.model is None


def _undeclared(model: ModelView) -> list[str]:
    """The classes that it would keep if the site file named none."""
    snapshot = model.running().learner.snapshot
    declared = {spelt(label, snapshot.classes) for label in model.config.classes}
    lasting = {*snapshot.of_model, *(example.label for example in snapshot.examples.values())}
    return [label for label in snapshot.classes if label in lasting or label not in declared]


def _suits(value: ValueConfig, classes: Sequence[str]) -> bool:
    return any(spelt(label, classes) in classes for label in ([value.count] if value.count else DIGITS))
