import "@mantine/core/styles.css";
import "@mantine/dropzone/styles.css";
import "@mantine/notifications/styles.css";
import "@xyflow/react/dist/style.css";
import "uplot/dist/uPlot.min.css";
import "./shell/shell.css";
import "./shell/page.css";

import { MantineProvider } from "@mantine/core";
import { ModalsProvider } from "@mantine/modals";
import { Notifications } from "@mantine/notifications";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { queryClient } from "./api/queries";
import { openSession } from "./api/session";
import { Routes } from "./Routes";
import { Reconnection } from "./shell/Reconnection";
import { SignedIn } from "./shell/SignIn";
import { cssVariables, theme } from "./shell/theme";

// The content security policy admits only styles with this nonce. The scroll lock of dialogs reads the global.
const nonce = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.nonce ?? "";
Object.assign(window, { __webpack_nonce__: nonce });

void openSession();

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <MantineProvider
      theme={theme}
      cssVariablesResolver={cssVariables}
      defaultColorScheme="auto"
      getStyleNonce={() => nonce}
    >
      <QueryClientProvider client={queryClient}>
        <ModalsProvider>
          <Notifications position="bottom-center" notificationMaxHeight="60dvh" />
          <SignedIn>
            <Routes />
          </SignedIn>
          <Reconnection />
        </ModalsProvider>
      </QueryClientProvider>
    </MantineProvider>
  </StrictMode>,
);
