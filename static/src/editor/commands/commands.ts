/**
 * Lists every action of the editor. The keys, the command palette, the menus and the sheet of shortcuts read
 * this table.
 */

import {
  type Icon,
  IconAdjustments,
  IconAdjustmentsSearch,
  IconAlertCircle,
  IconArrowBackUp,
  IconArrowBarUp,
  IconArrowDownCircle,
  IconArrowDownToArc,
  IconArrowForwardUp,
  IconArrowsDiagonal,
  IconChartLine,
  IconClipboard,
  IconCode,
  IconCommand,
  IconCopy,
  IconCopyPlus,
  IconCurrencyDollar,
  IconCut,
  IconDeselect,
  IconDeviceFloppy,
  IconDownload,
  IconFlag,
  IconFocus2,
  IconHistory,
  IconKeyboard,
  IconLayoutSidebarRight,
  IconLink,
  IconListDetails,
  IconMaximize,
  IconPencil,
  IconPhoto,
  IconPlayerPlay,
  IconPlus,
  IconRepeat,
  IconReplace,
  IconSearch,
  IconSelectAll,
  IconSitemap,
  IconSnowflake,
  IconStack2,
  IconStackPop,
  IconTool,
  IconTrash,
  IconUnlink,
  IconUpload,
  IconVariable,
  IconVector,
  IconZoomIn,
  IconZoomOut,
} from "@tabler/icons-react";
import { isSource, type Layer } from "../../document/graph";
import { searchChoices } from "../../sweeps/form/marking";
import {
  addLayer,
  changeType,
  layerChoices,
  pickLayer,
  removeSelection,
  selectedLinks,
} from "../actions/adding";
import { copied, copySelection, duplicate, paste, twin } from "../actions/clipboard";
import { chooseFile, exportDocument, saveImage } from "../actions/files";
import { fixesAtHand, pickFix, showNextProblem } from "../actions/fixes";
import { freezable, toggleFrozen } from "../actions/freezing";
import {
  groupSelection,
  isBlock,
  leaveBlock,
  makeArg,
  openBlock,
  repeatSelection,
  ungroupSelection,
} from "../actions/grouping";
import { pickLinkToCut, pickSource, pickTarget, toggleOutput } from "../actions/linking";
import { focusField, goToChoices, tidy } from "../actions/moving";
import { fitTo } from "../canvas/view";
import { showCheckpointNames } from "../inspector/CheckpointNames";
import { argChoices } from "../inspector/settings";
import { toggleSource } from "../source/shown";
import { openDesign, type Workspace } from "../workspace";
import { pick } from "./picking";
import { showShortcuts } from "./Shortcuts";

export interface Command {
  label: string;
  /** Gives the command's heading on the sheet of shortcuts. */
  topic: "Layers" | "Links" | "Blocks" | "Getting about" | "The model";
  /** Lists the shortcuts, of which the first is shown. */
  keys?: [string, ...string[]];
  Icon: Icon;
  worksInFields?: boolean;
  when?: (workspace: Workspace) => boolean;
  run: (workspace: Workspace) => void;
}

export function isAvailable(workspace: Workspace, { when }: Command): boolean {
  return when?.(workspace) ?? true;
}

const hasLayers = ({ session }: Workspace) => session.scope.body.layers.length > 0;
const hasSelection = ({ session }: Workspace) => session.selected.length > 0;

/** Makes a command that acts on the one selected layer. */
function onLayer(
  run: (workspace: Workspace, layer: Layer) => void,
  suits = (_: Workspace, __: Layer) => true,
): Pick<Command, "when" | "run"> {
  const only = ({ session }: Workspace) => session.selected[0] as Layer;
  return {
    when: (workspace) => workspace.session.selected.length === 1 && suits(workspace, only(workspace)),
    run: (workspace) => run(workspace, only(workspace)),
  };
}

function cut(workspace: Workspace): void {
  copySelection(workspace);
  removeSelection(workspace);
}

function showPalette(workspace: Workspace): void {
  const commands = Object.values(COMMANDS)
    .filter((command) => command !== COMMANDS.palette && isAvailable(workspace, command))
    .map(({ label, keys, Icon, run }) => ({ label, Icon, keys: keys?.[0], run: () => run(workspace) }));
  const layers = layerChoices(workspace, (kind) => addLayer(workspace, kind)).map((one) => ({
    ...one,
    label: `Add ${one.label}`,
  }));
  const places = goToChoices(workspace).map((one) => ({ ...one, label: `Go to ${one.label}` }));
  pick({ title: "Type a command or a layer", choices: [...commands, ...layers, ...places] });
}

const TABLE = {
  search: {
    topic: "Layers",
    label: "Search the palette",
    Icon: IconSearch,
    keys: ["/"],
    run: () => document.querySelector<HTMLElement>(".palette input")?.focus(),
  },
  add: {
    topic: "Layers",
    label: "Add a layer…",
    keys: ["a"],
    Icon: IconPlus,
    run: (w) => pickLayer(w, "Add a layer", (kind) => addLayer(w, kind)),
  },
  settings: {
    topic: "Layers",
    label: "Edit the settings",
    Icon: IconAdjustments,
    keys: ["enter"],
    ...onLayer((w) => focusField(w)),
  },
  rename: {
    topic: "Layers",
    label: "Rename",
    keys: ["f2"],
    Icon: IconPencil,
    ...onLayer((w) => focusField(w, "name")),
  },
  retype: {
    topic: "Layers",
    label: "Change the type…",
    keys: ["t"],
    Icon: IconReplace,
    ...onLayer(changeType),
  },
  cut: { topic: "Layers", label: "Cut", keys: ["mod+x"], Icon: IconCut, when: hasSelection, run: cut },
  copy: {
    topic: "Layers",
    label: "Copy",
    keys: ["mod+c"],
    Icon: IconCopy,
    when: hasSelection,
    run: copySelection,
  },
  paste: {
    topic: "Layers",
    label: "Paste",
    keys: ["mod+v"],
    Icon: IconClipboard,
    when: () => copied() !== undefined,
    run: (w) => paste(w),
  },
  duplicate: {
    topic: "Layers",
    label: "Duplicate",
    keys: ["mod+d"],
    Icon: IconCopyPlus,
    when: hasSelection,
    run: duplicate,
  },
  twin: {
    topic: "Layers",
    label: "Duplicate with shared weights",
    keys: ["s"],
    Icon: IconLink,
    when: hasSelection,
    run: twin,
  },
  freeze: {
    topic: "Layers",
    label: "Freeze or unfreeze",
    keys: ["shift+f"],
    Icon: IconSnowflake,
    when: (w) => freezable(w).length > 0,
    run: toggleFrozen,
  },
  remove: {
    topic: "Layers",
    label: "Remove",
    keys: ["delete", "backspace"],
    Icon: IconTrash,
    when: (w) => hasSelection(w) || selectedLinks(w).length > 0,
    run: removeSelection,
  },

  connect: {
    topic: "Links",
    label: "Connect to…",
    Icon: IconArrowDownCircle,
    keys: ["c"],
    ...onLayer(pickTarget),
  },
  feed: {
    topic: "Links",
    label: "Take an input from…",
    Icon: IconArrowDownToArc,
    keys: ["i"],
    ...onLayer(pickSource, (_, layer) => !isSource(layer)),
  },
  disconnect: {
    topic: "Links",
    label: "Disconnect…",
    Icon: IconUnlink,
    keys: ["x"],
    ...onLayer(pickLinkToCut),
  },
  output: {
    topic: "Links",
    label: "Add to or drop from the outputs",
    keys: ["shift+o"],
    Icon: IconFlag,
    ...onLayer(toggleOutput),
  },

  group: {
    topic: "Blocks",
    label: "Group into a block…",
    keys: ["mod+g"],
    Icon: IconStack2,
    when: hasSelection,
    run: (w) => groupSelection(w),
  },
  ungroup: {
    topic: "Blocks",
    label: "Ungroup",
    keys: ["mod+shift+g"],
    Icon: IconStackPop,
    ...onLayer(ungroupSelection, isBlock),
  },
  open: {
    topic: "Blocks",
    label: "Open the block",
    keys: ["o"],
    Icon: IconArrowsDiagonal,
    ...onLayer((w, { name }) => openBlock(w, name), isBlock),
  },
  deselect: {
    topic: "Getting about",
    label: "Select nothing",
    Icon: IconDeselect,
    keys: ["escape"],
    when: ({ session }) => session.selection.length > 0,
    run: ({ session }) => session.select([]),
  },
  leave: {
    topic: "Blocks",
    label: "Leave the block",
    keys: ["u", "escape"],
    Icon: IconArrowBarUp,
    when: ({ session }) => session.scope.block !== undefined,
    run: leaveBlock,
  },
  repeat: {
    topic: "Blocks",
    label: "Repeat",
    keys: ["r"],
    Icon: IconRepeat,
    when: ({ session }) => session.selected.some((layer) => !isSource(layer)),
    run: repeatSelection,
  },
  extract: {
    topic: "Blocks",
    label: "Turn a value into an argument…",
    Icon: IconCurrencyDollar,
    keys: ["$"],
    ...onLayer((w, layer) => pick({ title: "Turn into an argument", choices: argChoices(w, layer) })),
  },
  searchValue: {
    topic: "Blocks",
    label: "Search for the best value of a setting…",
    Icon: IconAdjustmentsSearch,
    ...onLayer((w, layer) => pick({ title: "Search this", choices: searchChoices(w, layer) })),
  },
  addArg: {
    topic: "Blocks",
    label: "Add an argument…",
    Icon: IconVariable,
    run: (w) => makeArg(w, "width", 32),
  },

  all: {
    topic: "Getting about",
    label: "Select all",
    Icon: IconSelectAll,
    keys: ["mod+a"],
    when: hasLayers,
    run: ({ session }) => session.select(session.scope.body.layers.map(({ name }) => name)),
  },
  goTo: {
    topic: "Getting about",
    label: "Go to a layer…",
    Icon: IconFocus2,
    keys: ["g"],
    when: hasLayers,
    run: (w) => pick({ title: "Go to a layer", choices: goToChoices(w) }),
  },
  problem: {
    topic: "Getting about",
    label: "Go to the next problem",
    Icon: IconAlertCircle,
    keys: ["n"],
    when: ({ check }) => check.report?.problems.some(({ layer }) => layer) ?? false,
    run: showNextProblem,
  },
  fit: {
    topic: "Getting about",
    label: "Show the whole model",
    Icon: IconMaximize,
    keys: ["0"],
    when: hasLayers,
    run: (w) => fitTo(w, w.session.scope.body.layers),
  },
  zoomIn: {
    topic: "Getting about",
    label: "Zoom in",
    Icon: IconZoomIn,
    keys: ["+", "="],
    run: ({ flow }) => flow.zoomIn(),
  },
  zoomOut: {
    topic: "Getting about",
    label: "Zoom out",
    Icon: IconZoomOut,
    keys: ["-"],
    run: ({ flow }) => flow.zoomOut(),
  },
  design: {
    topic: "Getting about",
    label: "Show Design",
    Icon: IconLayoutSidebarRight,
    run: (w) => openDesign(w),
  },
  train: {
    topic: "Getting about",
    label: "Show Train",
    Icon: IconPlayerPlay,
    run: ({ navigate }) => navigate("/train"),
  },
  runs: {
    topic: "Getting about",
    label: "Show Runs",
    Icon: IconChartLine,
    run: ({ navigate }) => navigate("/runs"),
  },
  checkpoints: {
    topic: "Getting about",
    label: "Show Checkpoints",
    Icon: IconDeviceFloppy,
    run: ({ navigate }) => navigate("/checkpoints"),
  },

  palette: {
    topic: "The model",
    label: "All commands",
    keys: ["mod+k"],
    Icon: IconCommand,
    worksInFields: true,
    run: showPalette,
  },
  undo: {
    topic: "The model",
    label: "Undo",
    keys: ["mod+z"],
    Icon: IconArrowBackUp,
    when: ({ session }) => session.store.getState().history.past.length > 0,
    run: ({ session }) => session.undo(),
  },
  redo: {
    topic: "The model",
    label: "Redo",
    keys: ["mod+shift+z", "mod+y"],
    Icon: IconArrowForwardUp,
    when: ({ session }) => session.store.getState().history.future.length > 0,
    run: ({ session }) => session.redo(),
  },
  fix: {
    topic: "The model",
    label: "Apply a fix…",
    Icon: IconTool,
    keys: ["f"],
    when: (w) => fixesAtHand(w).length > 0,
    run: pickFix,
  },
  tidy: {
    topic: "The model",
    label: "Tidy the layout",
    keys: ["l"],
    Icon: IconSitemap,
    when: hasLayers,
    run: tidy,
  },
  history: {
    topic: "The model",
    label: "History",
    keys: ["h"],
    Icon: IconHistory,
    run: ({ navigate }) => navigate("/history"),
  },
  source: { topic: "The model", label: "PyTorch code", keys: ["p"], Icon: IconCode, run: toggleSource },
  names: {
    topic: "The model",
    label: "Names in the checkpoint",
    Icon: IconListDetails,
    when: hasLayers,
    run: ({ check }) => showCheckpointNames(check.report),
  },
  export: { topic: "The model", label: "Export the document", Icon: IconDownload, run: exportDocument },
  import: { topic: "The model", label: "Import a document…", Icon: IconUpload, run: chooseFile },
  png: {
    topic: "The model",
    label: "Save the diagram as PNG",
    Icon: IconPhoto,
    when: hasLayers,
    run: (w) => saveImage(w, "png"),
  },
  svg: {
    topic: "The model",
    label: "Save the diagram as SVG",
    Icon: IconVector,
    when: hasLayers,
    run: (w) => saveImage(w, "svg"),
  },
  shortcuts: {
    topic: "The model",
    label: "Keyboard shortcuts",
    keys: ["?"],
    Icon: IconKeyboard,
    run: (): void => showShortcuts(Object.values(COMMANDS)),
  },
} satisfies Record<string, Command>;

export type CommandId = keyof typeof TABLE;

export const COMMANDS: Record<CommandId, Command> = TABLE;
