import { expect, test } from "vitest";
import { formatMoment, momentOf, timeAxis } from "./times";

test.each(["2024-03-31", "1969-07-20 20:17", "2024-03-31 02:30:15"])(
  "%s reads back as it is written",
  (time) => {
    expect(formatMoment(momentOf(time))).toBe(time);
  },
);

test("numbers stay numbers, and a date in another order is not guessed", () => {
  expect(timeAxis(["1999", 2000], "year")).toEqual({ unit: "year", scale: "numbers", x: [1999, 2000] });
  expect(["03/04/2024", ""].map(momentOf)).toEqual([NaN, NaN]);
});

test("a change of clocks repeats no hour on the axis", () => {
  const { unit, x } = timeAxis(["2024-10-27T02:00:00+02:00", "2024-10-27T02:00:00+01:00"], "time");
  expect([unit, ...x.map(formatMoment)]).toEqual([
    "time (UTC+01:00)",
    "2024-10-27 01:00",
    "2024-10-27 02:00",
  ]);
});
