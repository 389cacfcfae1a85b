/** Reads numbers as people type them, with a comma for decimals, between thousands or between the items of a list. */

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const WHOLE = /^[-+]?\d+(e\+?\d+)?$/i;
const THOUSANDS = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const THOUSANDS_OR_DECIMAL = /^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$/;
const LEADING_ZERO = /^[-+]?0\d/;

/** Rewrites 81,5 and 1.234,5 with a decimal point. 1,234 could be thousands, and stays as it is. */
export function withPoint(text: string): string {
  const isDecimal = /^\s*[-+]?(\d*|\d{1,3}(\.\d{3})+),\d*(e[-+]?\d+)?\s*$/i.test(text) && /\d/.test(text);
  return isDecimal && !THOUSANDS_OR_DECIMAL.test(text) ? text.replaceAll(".", "").replace(",", ".") : text;
}

/** Returns the one number that the text can mean, if there is one. */
export function readNumber(text: string, takesFractions: boolean): number | undefined {
  if (takesFractions && THOUSANDS_OR_DECIMAL.test(text)) return undefined;
  const ungrouped = THOUSANDS.test(text) ? text.replaceAll(",", "") : text;
  const plain = takesFractions ? withPoint(ungrouped) : ungrouped;
  const isNumber = (takesFractions ? NUMBER : WHOLE).test(plain) && Number.isFinite(Number(plain));
  return isNumber ? Number(plain) : undefined;
}

/** Says how to write a number whose comma may mark either thousands or decimals. */
export function commaFault(text: string): string | undefined {
  if (!THOUSANDS_OR_DECIMAL.test(text)) return undefined;
  return `The comma can mean two things. Write ${text.replace(",", "")} or ${text.replace(",", ".")}.`;
}

/** Splits a list into its items. A comma between digits stays in its item where it belongs to the number. */
export function splitList(text: string, takesFractions: boolean): { items: string[] } | { fault: string } {
  const words = text
    .split(/[;\s]+/)
    .map((word) => word.replace(/,$/, ""))
    .filter(Boolean);
  const hasDecimalCommas =
    takesFractions && words.length > 1 && (text.includes(";") || words.every((word) => word.includes(",")));
  const items: string[] = [];
  for (const word of words) {
    const read = word.includes(",") ? splitWord(word, takesFractions, hasDecimalCommas) : [word];
    // The 024 of “1 024” is the end of a number, and no item.
    if (!read || read.some((item) => LEADING_ZERO.test(item))) {
      return {
        fault: `“${word}” is unclear. Write a list as ${takesFractions ? "0.5, 1500" : "8, 1500"}, with a space after each comma.`,
      };
    }
    items.push(...read);
  }
  return { items };
}

/** Returns the items of a word with commas in it, or undefined if it has two readings. */
function splitWord(word: string, takesFractions: boolean, hasDecimalCommas: boolean): string[] | undefined {
  const parts = word.split(",").filter(Boolean);
  const isNumber = readNumber(word, takesFractions) !== undefined;
  if (isNumber && parts.some((part) => LEADING_ZERO.test(part))) return [word];
  // 224,224 is two sizes to anyone, but 1,500 may be one.
  if (/^\d,\d{3}$/.test(word) && !word.startsWith("0")) return undefined;
  if (!takesFractions) return parts;
  if (isNumber) return hasDecimalCommas || /^[-+]?0?,/.test(word) ? [word] : undefined;
  return /(^|,)0,\d+(,|$)/.test(word) ? undefined : parts;
}
