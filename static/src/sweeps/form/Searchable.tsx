import "./search.css";

import { ActionIcon, type ActionIconProps, Input, Tooltip } from "@mantine/core";
import { IconAdjustmentsSearch } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { steady } from "../../shell/steady";
import { describeDimension, settingTitle } from "../space";
import { editorId } from "./DimensionFields";
import { useMarks } from "./marks";

interface SearchToggleProps extends ActionIconProps {
  title: string;
  isOn: boolean;
  tabIndex?: number;
  onClick: () => void;
}

export const SearchToggle = steady(function SearchToggle({ title, isOn, ...button }: SearchToggleProps) {
  return (
    <Tooltip label={isOn ? "Stop searching this" : "Search this"}>
      <ActionIcon
        className="search-toggle"
        size="xs"
        aria-label={`Search ${title}`}
        aria-pressed={isOn}
        {...button}
      >
        <IconAdjustmentsSearch size={14} />
      </ActionIcon>
    </Tooltip>
  );
});

/** Shows a field of the training form with its mark. While it is marked, it shows what will be tried instead. */
export function Searchable({ path, children }: { path: string; children: ReactNode }) {
  const { hyperparameters, space, set, mark } = useMarks();
  if (!hyperparameters.has(path)) return children;
  const [title, dimension] = [settingTitle(path), space[path]];
  const edit = () =>
    document.getElementById(editorId(path))?.querySelector<HTMLElement>(".dimension-values input")?.focus();
  return (
    <div className="searchable">
      {dimension ? (
        <Input.Wrapper label={title} labelElement="div" size="xs">
          <Input
            component="button"
            type="button"
            className="searched"
            size="xs"
            pointer
            aria-label={`${title} is searched: ${describeDimension(dimension)}`}
            onClick={edit}
          >
            {describeDimension(dimension)}
          </Input>
        </Input.Wrapper>
      ) : (
        children
      )}
      <SearchToggle
        title={title}
        isOn={!!dimension}
        onClick={() => (dimension ? set(path, undefined) : mark(path))}
      />
    </div>
  );
}

/** Returns a wrapper that adds marks to `SettingFields` whose keys lie under this path. */
export function searchableIn(group: string) {
  return (key: string, field: ReactNode) => <Searchable path={`${group}.${key}`}>{field}</Searchable>;
}
