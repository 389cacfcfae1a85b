"""Lists words that say what a column or a class means."""

import re
import unicodedata

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


YES = word_set(
    "1 +1 yes true positive pos present ja wahr oui vrai si sí sim verdadero vero waar tak ano evet да 是"
)
NO = word_set(
    "0 -1 no false negative neg absent none nein falsch nee non faux não nej falso onwaar nie ne нет 否"
)
# Alone, a letter may mean anything: `F` is female beside `M`.
YES_BY_NO = {"n": "y", "f": "t"}
NEGATIONS = word_set("no not non didnot")

ID_WORDS = word_set("id uid uuid guid identifier key")
_CODE_WORDS = ID_WORDS | word_set("code codigo codice zip zipcode postcode plz postleitzahl cep sku")
_THINGS = word_set(
    "shop store branch customer client user account member item product seller vendor merchant supplier "
    "patient filiale laden kunde kunden konto artikel produkt lieferant magasin boutique produit fournisseur "
    "tienda sucursal cliente producto usuario proveedor negozio prodotto loja produto winkel klant"
)
CLASS_WORDS = word_set(
    "class label category type kind species variety cultivar digit code group cluster segment status"
)
QUANTITY_WORDS = word_set(
    "count counts cnt num qty quantity amount total sum units sold sales price cost age years days hours "
    "minutes duration visits orders claims goals children rooms bedrooms rating stars score quality points"
)
CALENDAR_WORDS = {
    "year": word_set("year yr yyyy jahr annee ano anno jaar rok год 年"),
    "quarter": word_set("quarter qtr quartal trimestre kwartaal квартал"),
    "month": word_set("month mon mo mnth mm monat mois mes mese maand месяц 月"),
    "week": word_set("week wk woche kw semaine semana settimana неделя"),
    "day": word_set("day dd doy tag jour dia giorno dag день 日"),
}
TIME_WORDS = CALENDAR_WORDS["year"] | word_set(
    "date time timestamp ts unix period step t datum zeit periode temps fecha tiempo periodo дата время"
)
CYCLE_WORDS = frozenset().union(*CALENDAR_WORDS.values()) - TIME_WORDS
HOUR_WORDS = word_set("h hr hh he hour hours time stunde uhrzeit zeit heure hora ora uur")
MINUTE_WORDS = word_set("min mm minute minutes minuto")
EVENT_WORDS = word_set("epoch created updated recorded logged at when utc")
SLOT_WORDS = word_set("season half weekday slot shift")
PLANNED_WORDS = word_set(
    "promo promos promotion promotions onpromotion promoted discount campaign holiday holidays workingday "
    "workday weekend planned scheduled aktion rabatt feiertag ferien ferie vacances festivo feriado promocion"
)
OPENING_WORDS = word_set("open opened opening closed geoffnet geschlossen ouvert ferme abierto cerrado")
LIFE_WORDS = word_set("birth birthday birthdate born dob founded built")


def name_words(name: str) -> set[str]:
    """Returns the words of a column's name, in lower case, less accents: `shopID` has `shop` and `id`."""
    plain = "".join(each for each in unicodedata.normalize("NFD", name) if not unicodedata.combining(each))
    return {word.lower() for word in _WORD.findall(plain)}


def names_a_code(name: str) -> bool:
    """Returns whether a column's name says that its numbers name things, as `shop_id` and `zip` do."""
    words = {re.sub("(?:number|nummer|numero|nr)$", "", word) for word in name_words(name)} - {"", "no", "de"}
    return bool(words & _CODE_WORDS and not words & QUANTITY_WORDS) or (len(words) == 1 and words <= _THINGS)
