"use strict";
// Sorting, searching and the gene lookup. page.js follows this file in one script element.
const getElement = (id) => document.getElementById(id);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

function decompressText(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

const collator = new Intl.Collator("en", { numeric: true });
const STATUS_WORD = /^(pass|warn|fail)(ed)?$/;

// `cell` is a ReportCell of page.py. The markup is that of `_build_styled_text` in rendering.py.
function createCell(cell, className) {
  if (typeof cell === "string") return createElement("td", { className, textContent: cell });
  const td = createElement("td", { className });
  for (const { text, tone = "", link, beside, tags = [], below, sort_value } of [cell].flat()) {
    const div = td.appendChild(createElement("div"));
    if (sort_value != null) div.dataset.value = sort_value;
    div.append(createElement(link ? "a" : "span", { textContent: text, ...link ? { href: link } : { className: tone } }));
    if (beside) div.append("\u00a0", createElement("small", { textContent: beside }));
    for (const tag of tags) div.append(" ", createElement("mark", { textContent: tag }));
    if (below) div.append(createElement("small", { className: "below", textContent: below }));
  }
  return td;
}

function createRow(cells, headings) {
  const row = createElement("tr");
  row.append(...cells.map((cell, i) => createCell(cell, headings[i].className)));
  return row;
}

// Unlike textContent, this keeps the last word of one element apart from the first of the next.
const getText = (node) => node.nodeType === Node.TEXT_NODE ? node.data : [...node.childNodes].map(getText).join(" ");
const splitWords = (text) => text.toLowerCase().split(/\s+/).filter(Boolean);

function getSortValue(cell) {
  const text = cell.querySelector("[data-value]")?.dataset.value
    ?? (cell.matches(".n") ? getText(cell).replaceAll(",", "").replace(/^[\s<>]+/, "").replace("∞", "Infinity") : "");
  return parseFloat(text);
}

// Cells without a number come last in both directions.
function sortRows(rows, column, sign) {
  return rows
    .map((row) => ({ row, text: getText(row.cells[column]).trim(), value: getSortValue(row.cells[column]) }))
    .sort((a, b) => isNaN(a.value) - isNaN(b.value) || sign * (a.value - b.value || collator.compare(a.text, b.text)))
    .map(({ row }) => row);
}

const searchKeys = new WeakMap();
function getSearchKey(row) {
  if (!searchKeys.has(row)) {
    const statusWords = splitWords([...row.querySelectorAll(".pass, .warn, .fail")].map(getText).join(" "));
    const statuses = statusWords.map((word) => STATUS_WORD.exec(word)?.[1]).filter(Boolean);
    searchKeys.set(row, { text: splitWords(getText(row)).join(" "), statuses });
  }
  return searchKeys.get(row);
}

// A row must match every word. In a table with statuses, a status matches no other text.
function filterRows(rows, query) {
  const words = splitWords(query);
  const hasStatuses = words.length && rows.some((row) => getSearchKey(row).statuses.length);
  return rows.filter((row) => words.every((word) => {
    const status = hasStatuses && STATUS_WORD.exec(word)?.[1];
    return status ? getSearchKey(row).statuses.includes(status) : getSearchKey(row).text.includes(word);
  }));
}

function enhanceTable(box) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const input = createElement("input", { type: "search", placeholder: "Find in this table", ariaLabel: "Find" });
  const count = createElement("span", { role: "status" });
  let rows = [...body.rows];
  const rowLimit = rows.length;
  let unpacking;
  const unpackRows = () => unpacking ??= box.dataset.more && decompressText(box.dataset.more).json()
    .then((packed) => rows = rows.concat(packed.map((cells) => createRow(cells, headings))));

  function showRows() {
    const matches = filterRows(rows, input.value);
    body.replaceChildren(...matches.slice(0, rowLimit));
    count.textContent = `${matches.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`
      + (matches.length > rowLimit ? `; the first ${rowLimit.toLocaleString("en")} are shown` : "");
  }

  headings.forEach((heading, column) => {
    heading.tabIndex = 0;
    heading.onkeydown = (event) => event.key === "Enter" && heading.click();
    heading.onclick = async () => {
      await unpackRows();
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      rows = sortRows(rows, column, sign);
      showRows();
    };
  });
  if (!box.matches(".long")) return;
  if (!box.dataset.more) count.textContent = `${rowLimit.toLocaleString("en")} rows`;
  input.oninput = async () => {
    await unpackRows();
    showRows();
  };
  // A filtered table would print as if the hidden samples did not exist.
  addEventListener("beforeprint", () => {
    if (!input.value) return;
    input.value = "";
    showRows();
  });
  const filterBar = createElement("div", { className: "find" });
  filterBar.append(input, count);
  box.before(filterBar);
}

const MAX_LOOKUP_GENES = 12;

// Return the indices of the genes that `query` names, and the terms that match no gene.
function findGenes(genes, query) {
  const names = genes.map((gene) => gene.toLowerCase());
  const terms = query.split(/[,;]/).map((term) => term.trim())
    .flatMap((term) => names.includes(term.toLowerCase()) ? term : term.split(/\s+/)).filter(Boolean);
  const matches = terms.map((term) => {
    const key = term.toLowerCase();
    const isExact = names.includes(key);
    return [...names.keys()].filter((i) => isExact ? names[i] === key : names[i].includes(key));
  });
  return { indices: [...new Set(matches.flat())], unknown: terms.filter((_, i) => !matches[i].length) };
}

// gene_lookup.py describes the encoding.
async function decodeLookup(data) {
  const [codeBuffer, maskBuffer] = await Promise.all([data.codes, data.undetected].map((text) => decompressText(text).arrayBuffer()));
  const codes = new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[data.code_size](codeBuffer);
  const mask = new Uint8Array(maskBuffer);
  const getCell = (sample, gene) => {
    const i = sample * data.genes.length + gene;
    const text = codes[i] ? ((codes[i] + data.offset) / 10 ** data.decimals).toFixed(data.decimals) : "–";
    return mask[i >> 3] & (128 >> (i & 7)) ? { text: "not detected", tone: "muted", beside: text } : text;
  };
  return { ...data, getCell };
}

function enhanceLookup(card) {
  const input = card.querySelector("input");
  let decoding;
  input.oninput = async () => {
    const { genes, samples, getCell } = await (decoding ??= decodeLookup(JSON.parse(card.querySelector("script").text)));
    const { indices, unknown } = findGenes(genes, input.value);
    const shown = indices.slice(0, MAX_LOOKUP_GENES);
    card.querySelector("[role=status]").textContent = [
      unknown.length ? `No gene of this run matches ${unknown.join(", ")}.` : "",
      indices.length > shown.length ? `The first ${shown.length} of ${indices.length} genes that match.` : "",
    ].join(" ");
    const box = card.querySelector(".rows");
    box.replaceChildren();
    if (!shown.length) return;
    const table = box.appendChild(createElement("table"));
    const headings = [
      createElement("th", { textContent: "Sample" }),
      ...shown.map((gene) => createElement("th", { className: "n", textContent: genes[gene] })),
    ];
    table.createTHead().insertRow().append(...headings);
    table.createTBody().append(...samples.map((link, i) => createRow([link, ...shown.map((gene) => getCell(i, gene))], headings)));
    enhanceTable(box);
  };
}
