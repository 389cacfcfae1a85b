import { useQuery } from "@tanstack/react-query";
import { queueQuery } from "../api/queries";
import { usePath } from "./address";

const SECTIONS = [
  { label: "Models", href: "#/", roots: ["", "models"] },
  { label: "Datasets", href: "#/datasets", roots: ["datasets"] },
  { label: "Runs", href: "#/runs", roots: ["runs", "compare"] },
  { label: "Checkpoints", href: "#/checkpoints", roots: ["checkpoints"] },
];

export function Navigation() {
  const root = usePath()[0].split("/")[1] ?? "";
  const active = useQuery(queueQuery).data?.length ?? 0;
  return (
    <nav className="sections" aria-label="Sections">
      {SECTIONS.map(({ label, href, roots }) => (
        <a key={href} href={href} aria-label={label} aria-current={roots.includes(root) ? "page" : undefined}>
          {label}
          {label === "Runs" && active > 0 && (
            <span className="count" title={`${active} running or queued`}>
              {active}
            </span>
          )}
        </a>
      ))}
    </nav>
  );
}
