"""A quick look for wrong keys, names and arguments, which needs neither the data nor the model."""

import copy

from trainkit.recipe.components import Components
from trainkit.recipe.sections.data import proofread_data
from trainkit.recipe.sections.model import read_model
from trainkit.recipe.sections.optimizer import build_schedules, read_optimizers
from trainkit.recipe.sections.scoring import proofread_scoring
from trainkit.recipe.sections.settings import read_section, recipe_section
from trainkit.recipe.text.document import Document


def has_typing_mistake(document: Document) -> bool:
    """Say whether the text alone shows a mistake. It reports nothing, and passes over a recipe with the user's code."""
    if ".py:" in repr(document.data):
        return False
    draft = copy.deepcopy(document)
    components = Components(draft)
    recipe = read_section(recipe_section(), draft.data, (), draft)
    proofread_data(recipe.data, components)
    if "model" in draft.data:
        read_model(recipe.model, components)
    build_schedules(recipe.schedule, dict.fromkeys(read_optimizers(recipe.optimizer, components)), components)
    proofread_scoring(recipe, components)
    components.read_list(recipe.callbacks, ("callbacks",), "callback")
    return not draft.is_sound()
