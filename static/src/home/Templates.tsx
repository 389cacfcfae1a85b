import { useQuery } from "@tanstack/react-query";
import { templatesQuery } from "../api/queries";
import { Loaded } from "../shell/states";
import { GraphSketch } from "./GraphSketch";
import { useNewModel } from "./newModel";
import { Starter } from "./starters";

export function Templates() {
  const query = useQuery(templatesQuery);
  const start = useNewModel();
  return (
    <Loaded query={query} what="the templates">
      {(templates) => (
        <div className="card templates">
          {[...new Set(templates.map(({ group }) => group))].map((heading) => (
            <section key={heading} aria-label={heading}>
              <h3>{heading}</h3>
              <div className="tiles">
                {templates
                  .filter(({ group }) => group === heading)
                  .map((template) => (
                    <Starter
                      key={template.name}
                      item={template}
                      drawing={<GraphSketch graph={template.graph} />}
                      isBusy={start.isPending && start.variables.graph === template.graph}
                      onClick={() => start.mutate({ name: template.title, graph: template.graph })}
                    />
                  ))}
              </div>
            </section>
          ))}
        </div>
      )}
    </Loaded>
  );
}
