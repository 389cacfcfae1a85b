import { type CSSVariablesResolver, createTheme } from "@mantine/core";

const compact = { defaultProps: { size: "xs" } };
const field = { defaultProps: { size: "xs", inputWrapperOrder: ["label", "input", "error", "description"] } };

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: 7,
  defaultRadius: 6,
  cursorType: "pointer",
  respectReducedMotion: true,
  fontFamily: "Inter, system-ui, sans-serif",
  fontSizes: { xs: "0.75rem", sm: "0.8125rem", md: "0.875rem", lg: "1rem", xl: "1.25rem" },
  headings: { fontWeight: "600" },
  colors: {
    dark: [
      "#e2e4e9",
      "#b9bdc7",
      "#979ca8",
      "#747a87",
      "#353943",
      "#2b2e36",
      "#22252c",
      "#1a1c22",
      "#131519",
      "#0e0f12",
    ],
  },
  components: {
    ActionIcon: { defaultProps: { variant: "subtle", color: "gray" } },
    Autocomplete: field,
    Badge: { defaultProps: { size: "sm", variant: "light", radius: "sm", tt: "none", fw: 500 } },
    Button: compact,
    Checkbox: compact,
    Loader: { defaultProps: { size: "sm" } },
    Menu: { defaultProps: { shadow: "md", position: "bottom-end", withInitialFocusPlaceholder: false } },
    // The canvas ignores keys pressed under `nokey`, so that Backspace in a dialog removes no layer.
    Modal: {
      defaultProps: {
        centered: true,
        className: "nokey",
        overlayProps: { backgroundOpacity: 0.4 },
        closeButtonProps: { "aria-label": "Close" },
      },
      styles: {
        title: { fontWeight: 600, overflowWrap: "anywhere" },
        content: { border: "1px solid var(--line)" },
      },
    },
    MultiSelect: field,
    SegmentedControl: compact,
    TagsInput: field,
    Textarea: field,
    Pagination: { defaultProps: { size: "sm" } },
    Select: { defaultProps: { ...field.defaultProps, allowDeselect: false } },
    TextInput: field,
    Tooltip: { defaultProps: { openDelay: 400, fz: "xs", multiline: true, maw: 280 } },
  },
});

export const cssVariables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-text": "#1c1f26",
    "--mantine-color-dimmed": "#5f6673",
    "--mantine-color-error": "var(--mantine-color-red-9)",
    "--mantine-color-placeholder": "#6f7683",
    "--good": "#087355",
    "--line": "#e2e5ea",
    "--sunken": "#f6f7f9",
    "--raised": "#fff",
    "--wire": "#a3aab6",
    "--accent": "var(--mantine-color-indigo-7)",
    "--warning": "#a15c00",
  },
  dark: {
    "--mantine-color-error": "var(--mantine-color-red-4)",
    "--mantine-color-placeholder": "#8b909d",
    "--good": "var(--mantine-color-teal-4)",
    "--line": "var(--mantine-color-dark-5)",
    "--sunken": "var(--mantine-color-dark-8)",
    "--raised": "var(--mantine-color-dark-6)",
    "--wire": "#5b6170",
    "--accent": "var(--mantine-color-indigo-3)",
    "--warning": "var(--mantine-color-yellow-5)",
  },
});
