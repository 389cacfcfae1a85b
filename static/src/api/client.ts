import createClient from "openapi-fetch";
import { create } from "zustand";
import { isRecord } from "../document/graph";
import type { paths } from "./schema";
import type { Problem } from "./types";

/** Addresses are relative to the page, so that it also works under a path prefix. */
export const BASE = new URL(".", location.href).href;

export const api = createClient<paths>({ baseUrl: BASE });

/** Tells that the server is lost, from the first request that gets no answer until it is heard from again. */
export const useConnection = create(() => ({ isLost: false }));

/** `isSignedIn` is null until the server has said. `linkFailure` is why a link's token did not do. */
export const useSignIn = create(() => ({
  needsToken: false,
  isSignedIn: null as boolean | null,
  linkFailure: null as string | null,
}));

const UNREACHABLE = "The server cannot be reached. Check that Layersmith is still running.";

/** Stands for a refusal by the server or, with no `status`, a request that never got an answer. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

export function refusal(status: number, body: unknown): ApiError {
  if (status === 401) useSignIn.setState({ needsToken: true, isSignedIn: false });
  if (!isRecord(body) || typeof body.detail !== "string") {
    return new ApiError(`The server failed with status ${status}. Its log says why.`, status);
  }
  return new ApiError(body.detail, status, body.problems as Problem[] | undefined);
}

export function unreachable(): ApiError {
  useConnection.setState({ isLost: true });
  return new ApiError(UNREACHABLE);
}

/** Returns the body of a successful reply. Anything else is thrown as an ApiError. */
export async function reply<T>(
  request: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await request.catch(() => Promise.reject(unreachable()));
  if (!response.ok) throw refusal(response.status, error);
  return data as T;
}
