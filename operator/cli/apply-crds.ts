/** `berth apply-crds`: Helm installs CRDs and never upgrades them, so the chart runs this before each upgrade. */
import { customResourceDefinitions } from '../api/crds.ts';
import { GROUP } from '../api/names.ts';
import type { Connection } from './connection.ts';

export async function applyCrds({ client }: Connection): Promise<void> {
  for (const [plural, body] of customResourceDefinitions()) {
    const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${plural}.${GROUP}?fieldManager=berth&force=true`;
    await client.json({ method: 'PATCH', path, body, contentType: 'application/apply-patch+yaml' });
    console.log(`${plural}.${GROUP} applied`);
  }
}
