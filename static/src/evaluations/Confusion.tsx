import { Select, Text, UnstyledButton } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { formatCount } from "../shell/format";
import { Section } from "../shell/Page";
import { Pager, usePaging } from "../shell/paging";
import { Loaded } from "../shell/states";
import { Grid } from "./Grid";
import { type Cell, MAX_CLASSES, mistakesOf, shownClasses } from "./matrix";
import { classesQuery, confusionQuery, type EvaluatedHead } from "./queries";
import { useView } from "./view";

/** Chooses the one class that the matrix, the curves and the table show. */
export function ClassSelect({
  label,
  classes,
  otherwise,
}: {
  label: string;
  classes: string[];
  otherwise?: string;
}) {
  const view = useView();
  return (
    <Select
      w={200}
      aria-label={label}
      placeholder="Find a class"
      searchable
      clearable={otherwise === undefined}
      clearButtonProps={{ "aria-label": "Choose no class" }}
      limit={200}
      data={classes}
      value={view.label ?? otherwise ?? null}
      onChange={(label) => view.change({ label })}
    />
  );
}

function titled(title: string, threshold?: number): string {
  return threshold === undefined ? title : `${title}, at a threshold of ${threshold}`;
}

export function Confusion(subject: EvaluatedHead) {
  const { threshold } = useView();
  const query = useQuery(confusionQuery(subject, { threshold }));
  const classes = query.data?.classes ?? [];
  const finder = classes.length > MAX_CLASSES && (
    <ClassSelect label="Class to look around" classes={classes} />
  );
  return (
    <Section title={titled("Confusion matrix", threshold)} actions={finder}>
      <Loaded query={query} what="the confusion matrix">
        {({ cells }) => (
          <Matrix
            classes={classes}
            cells={cells as Cell[]}
            unit={subject.head.has_pictures ? "pixel" : "row"}
          />
        )}
      </Loaded>
    </Section>
  );
}

function Matrix({ classes, cells, unit }: { classes: string[]; cells: Cell[]; unit: string }) {
  const { label } = useView();
  const isCut = classes.length > MAX_CLASSES;
  const focus = isCut && label && classes.includes(label) ? classes.indexOf(label) : undefined;
  const mistakes = useMemo(() => mistakesOf(cells, focus), [cells, focus]);
  const rows = useMemo(() => {
    const shown = shownClasses(classes.length, mistakes, focus);
    const counts = new Map(shown.map((place) => [place, classes.map(() => 0)]));
    for (const [actual, predicted, count] of cells) counts.get(actual)?.fill(count, predicted, predicted + 1);
    return [...counts].map(([actual, own]) => ({
      name: classes[actual] as string,
      total: own.reduce((sum, count) => sum + count),
      cells: shown.map((predicted) => ({
        count: own[predicted] ?? 0,
        conditions: { actual: classes[actual], predicted: classes[predicted] },
      })),
    }));
  }, [classes, cells, mistakes, focus]);
  const which = focus === undefined ? "the most confused" : `${label}, and what it is confused with`;
  return (
    <>
      <Grid rows={rows} unit={unit} />
      <Text size="xs" c="dimmed">
        {isCut && `${rows.length} of ${formatCount(classes.length)} classes: ${which}. `}A cell counts {unit}
        s, and is shaded by its share of the actual class. Choose one to open it.
      </Text>
      {isCut && mistakes.length > 0 && <MostConfused key={focus} classes={classes} mistakes={mistakes} />}
    </>
  );
}

function MostConfused({ classes, mistakes }: { classes: string[]; mistakes: Cell[] }) {
  const { choose, isChosen } = useView();
  const paging = usePaging(6);
  return (
    <div>
      <h3 className="eyebrow">Most confused</h3>
      <ul className="confused figures" aria-label="Most confused">
        {paging.cut(mistakes).map(([actual, predicted, count]) => {
          const conditions = { actual: classes[actual], predicted: classes[predicted] };
          return (
            <li key={`${actual} ${predicted}`}>
              <UnstyledButton aria-pressed={isChosen(conditions)} onClick={() => choose(conditions)}>
                <span>
                  {conditions.actual} <i>taken for</i> {conditions.predicted}
                </span>
                <b>{formatCount(count)}</b>
              </UnstyledButton>
            </li>
          );
        })}
      </ul>
      <Pager paging={paging} total={mistakes.length} />
    </div>
  );
}

/** Shows the confusion matrix of one of several labels, each of which is a yes or a no of its own. */
export function LabelConfusion(subject: EvaluatedHead) {
  const view = useView();
  const items = useQuery(classesQuery(subject, { threshold: view.threshold })).data?.items ?? [];
  const scores = items.find(({ label }) => label === view.label) ?? items[0];
  if (!scores) return null;
  const { label, actual, predicted, correct } = scores;
  const [others, falseAlarms] = [subject.evaluation.rows - actual, predicted - correct];
  const rows = [
    {
      name: `not ${label}`,
      total: others,
      cells: [
        { count: others - falseAlarms, conditions: { not_actual: label, not_predicted: label } },
        { count: falseAlarms, conditions: { not_actual: label, predicted: label } },
      ],
    },
    {
      name: label,
      total: actual,
      cells: [
        { count: actual - correct, conditions: { actual: label, not_predicted: label } },
        { count: correct, conditions: { actual: label, predicted: label } },
      ],
    },
  ];
  const finder = <ClassSelect label="Label" classes={items.map((each) => each.label)} otherwise={label} />;
  return (
    <Section title={titled("Confusion matrix", view.threshold)} actions={finder}>
      <Grid rows={rows} unit="row" />
    </Section>
  );
}
