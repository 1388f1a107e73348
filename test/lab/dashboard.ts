import { readFileSync } from 'node:fs';

interface Panel {
  title: string;
  targets?: { expr: string }[];
  panels?: Panel[];
}

/** Each query of the chart's dashboard, as Grafana would send it with this Service chosen. */
export function dashboardQueries(namespace: string, claim: string): { title: string; expr: string }[] {
  const { panels } = JSON.parse(readFileSync('config/chart/monitoring/dashboard.json', 'utf8')) as { panels: Panel[] };
  const filled = (expr: string): string =>
    expr.replaceAll('$__rate_interval', '2m').replaceAll('$namespace', namespace).replaceAll('$claim', claim);
  return panels
    .flatMap((panel) => [panel, ...(panel.panels ?? [])])
    .flatMap(({ title, targets = [] }) => targets.map(({ expr }) => ({ title, expr: filled(expr) })));
}
