import {
  IconActivity,
  IconAdjustmentsHorizontal,
  IconArrowsMaximize,
  IconArrowsMinimize,
  IconBox,
  IconGitMerge,
  IconGrain,
  IconGridDots,
  IconLogin2,
  IconMathSymbols,
  IconStack2,
  IconTable,
  IconTarget,
  IconTimeline,
  IconTopologyStar3,
  IconTransform,
} from "@tabler/icons-react";

const ICONS = new Map([
  ["input", IconLogin2],
  ["dense", IconTopologyStar3],
  ["convolution", IconGridDots],
  ["pooling", IconArrowsMinimize],
  ["normalization", IconAdjustmentsHorizontal],
  ["regularization", IconGrain],
  ["activation", IconActivity],
  ["shape", IconTransform],
  ["merge", IconGitMerge],
  ["table", IconTable],
  ["sequence", IconTimeline],
  ["resizing", IconArrowsMaximize],
  ["arithmetic", IconMathSymbols],
  ["loss", IconTarget],
  ["blocks", IconStack2],
]);

export function FamilyIcon({ family }: { family: string | undefined }) {
  const Icon = ICONS.get(family?.toLowerCase() ?? "") ?? IconBox;
  return <Icon className="family-icon" size={16} stroke={1.7} aria-hidden />;
}
