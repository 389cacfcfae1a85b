/** Lets fields tell the form and the section around them that their text cannot be used. */

import { createContext, use, useCallback, useId, useLayoutEffect, useState } from "react";

export interface Fault {
  label: string;
  /** Says what is wrong. It is missing while the person is still typing. */
  reason?: string;
}

type Report = (id: string, fault: Fault | undefined) => void;

export const FaultScope = createContext<Report | undefined>(undefined);

/** Collects the faults of the fields in a `FaultScope` that is given `report`. Outer scopes hear of them too. */
export function useFaults(): { faults: Fault[]; report: Report } {
  const outer = use(FaultScope);
  const [faults, setFaults] = useState<Record<string, Fault | undefined>>({});
  const report = useCallback<Report>(
    (id, fault) => {
      setFaults((all) => ({ ...all, [id]: fault }));
      outer?.(id, fault);
    },
    [outer],
  );
  return { faults: Object.values(faults).filter((fault) => fault !== undefined), report };
}

/** Holds back the action of the scope around this field for as long as it has a fault. */
export function useReportFault(label: string, reason: string | undefined, isShown = true): void {
  const [report, id] = [use(FaultScope), useId()];
  useLayoutEffect(() => {
    if (!reason) return;
    report?.(id, { label, reason: isShown ? reason : undefined });
    return () => report?.(id, undefined);
  }, [report, id, label, reason, isShown]);
}
