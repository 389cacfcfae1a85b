import { useQuery } from "@tanstack/react-query";
import { queueQuery } from "../api/queries";
import { usePath } from "./address";

const SECTIONS = [
  { label: "Models", href: "#/", roots: ["", "models"] },
  { label: "Datasets", href: "#/datasets", roots: ["datasets"] },
  { label: "Runs", href: "#/runs", roots: ["runs", "compare"] },
  { label: "Searches", href: "#/searches", roots: ["searches"] },
  { label: "Checkpoints", href: "#/checkpoints", roots: ["checkpoints", "evaluations"] },
  { label: "Nodes", href: "#/nodes", roots: ["nodes"] },
];

export function Navigation() {
  const root = usePath()[0].split("/")[1] ?? "";
  const active = useQuery(queueQuery).data?.length ?? 0;
  return (
    <nav className="sections" aria-label="Sections">
      {SECTIONS.map(({ label, href, roots }) => {
        const isBusy = label === "Runs" && active > 0;
        return (
          <a
            key={href}
            href={href}
            title={isBusy ? `${active} running or queued` : undefined}
            aria-current={roots.includes(root) ? "page" : undefined}
          >
            {label}
            {isBusy && (
              <span className="count" aria-hidden>
                {active}
              </span>
            )}
          </a>
        );
      })}
    </nav>
  );
}
