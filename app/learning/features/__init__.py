"""Lists the features, each of which turns a column into numbers. Checkpoints store their fields."""

from app.learning.features.arrays import ArrayFeature, TokenFeature
from app.learning.features.audio import AudioFeature
from app.learning.features.categories import CategoryFeature, ClassTokenFeature, LargeCategoryFeature
from app.learning.features.context import ContextFeature
from app.learning.features.dates import CalendarFeature, DateFeature
from app.learning.features.images import ImageFeature
from app.learning.features.numbers import NumberFeature
from app.learning.features.text import TextFeature, WordsFeature

Feature = (
    NumberFeature
    | CategoryFeature
    | LargeCategoryFeature
    | DateFeature
    | CalendarFeature
    | WordsFeature
    | ArrayFeature
    | ImageFeature
    | AudioFeature
    | TokenFeature
    | ClassTokenFeature
    | TextFeature
    | ContextFeature
)

__all__ = [
    "ArrayFeature",
    "AudioFeature",
    "CalendarFeature",
    "CategoryFeature",
    "ClassTokenFeature",
    "ContextFeature",
    "DateFeature",
    "Feature",
    "ImageFeature",
    "LargeCategoryFeature",
    "NumberFeature",
    "TextFeature",
    "TokenFeature",
    "WordsFeature",
]
