import { loneValue, Values } from "../../checkpoints/Answer";
import { Forecasts, WindowCharts } from "../../evaluations/Forecasts";
import { Residuals } from "../../evaluations/Residuals";
import type { TaskView } from "../registry";

export const view: TaskView = {
  label: "Forecasting",
  about: "The next values of a series.",
  order: 4,
  takesSeveral: true,
  isTimed: true,
  headline: loneValue,
  Answer: (props) => (
    <Values {...props} nameOf={(index) => props.prediction.times?.[index] ?? `${index + 1} ahead`} />
  ),
  sections: { Forecasts, Residuals },
  Example: WindowCharts,
};
