// Hands rows to the browser as a CSV file.

const FORMULA = /^(?:\s*[=+\-@]|[\t\r])/;
const NUMBER = /^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$/;

// A spreadsheet would run text that starts as a formula does, so an apostrophe goes before it.
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = FORMULA.test(value) && !NUMBER.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(csvField).join(",")}\r\n`);
  // Without the byte order mark, Excel does not take the file for UTF-8.
  const address = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}
