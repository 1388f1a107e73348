// The headline figures as bars, in SVG. Each panel has a linear scale of its own.
import { FIGURES, format } from './figures.ts';

const PANELS = ['cut', 'cutNoApi', 'manyReplies', 'agentMemory'];
const [WIDTH, LABELS, LONGEST, ROW] = [760, 190, 440, 22];

const escaped = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, content, style = '') => `<text x="${x}" y="${y}"${style}>${escaped(content)}</text>`;

export function chartOf(results) {
  const parts = [];
  let y = 0;
  for (const key of PANELS) {
    const entries = results.filter(({ figures }) => key in figures).map(({ name, figures }) => [name, figures[key]]);
    if (entries.length === 0) continue;
    const most = Math.max(1, ...entries.map(([, value]) => value).filter(Number.isFinite));
    parts.push(text(16, (y += ROW * 1.5), FIGURES[key][0], ' font-weight="bold"'));
    for (const [name, value] of entries) {
      const length = Number.isFinite(value) ? Math.max(2, Math.round((value / most) * LONGEST)) : 0;
      const colour = name === 'Berth' ? '#0969da' : '#8c959f';
      y += ROW;
      parts.push(
        text(LABELS - 8, y, name, ' text-anchor="end"'),
        `<rect x="${LABELS}" y="${y - 12}" width="${length}" height="15" fill="${colour}"/>`,
        text(LABELS + length + 6, y, format(key, value)),
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + ROW}" font-family="sans-serif" font-size="13">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>\n',
  ].join('\n');
}
