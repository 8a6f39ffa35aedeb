import assert from "node:assert/strict";
import { assertFailure, assertOutput, cellTest, texts } from "../support/cells.mjs";
import { startHost } from "../support/processes.mjs";

const DATE = "new Date('2025-01-02T03:04:05Z')";
const WORDS = "['z', 'Ä', 'a', 'A', 'ä', 'é', 'e', 'a10', 'a9', 'a-b', 'ab', 'ch', 'd', '汉', '阿']";

cellTest("locale data is present", async ({ run }) => {
  const options = `{ timeZone: 'UTC', weekday: 'long', month: 'long', day: 'numeric',
    hour: '2-digit', minute: '2-digit', second: '2-digit', hour12: false }`;
  const source = `text(${DATE}.toLocaleString('fr-FR', ${options})); text(new Intl.DateTimeFormat('fr-FR', ${options}).format(${DATE}))`;
  assertOutput(await run(source), Array(2).fill("jeudi 2 janvier à 03:04:05"));
});

// The same expression runs in the cell and in the host.
for (const expression of [
  `[${DATE}.toLocaleDateString('de-DE', { timeZone: 'Asia/Tokyo' }), ${DATE}.toLocaleTimeString('en-GB', { timeZone: 'UTC' })]`,
  `new Intl.DateTimeFormat(['ja-JP'], { dateStyle: 'medium', timeZone: 'UTC' }).formatToParts(${DATE})`,
  `Intl.DateTimeFormat('de', { timeZone: 'UTC', year: 'numeric' }).formatRange(0, ${DATE})`,
  `${DATE}.toLocaleString('en-US', { timeZone: 'UTC' })`,
  "new Date(NaN).toLocaleString()",
  "[1234567.891, -0, NaN, Infinity, 12345678901234567890n].map(new Intl.NumberFormat('de-DE').format)",
  "[(0.256).toLocaleString('en', { style: 'percent' }), 1234n.toLocaleString('en-IN'), [1000, null, 2000].toLocaleString('de')]",
  "new Intl.NumberFormat('en-US', { style: 'currency', currency: 'EUR', notation: 'compact' }).format(1.5e6)",
  "[-1, 2].map((n) => new Intl.RelativeTimeFormat('es', { numeric: 'auto' }).format(n, 'day'))",
  "new Intl.ListFormat('en', { type: 'disjunction' }).format(new Set(['a', 'b', 'c']))",
  "[1, 2, 3, 11].map((n) => new Intl.PluralRules('en', { type: 'ordinal' }).select(n))",
  "new Intl.DisplayNames('fr', { type: 'region' }).of('DE')",
  "[new Intl.Locale('zh-TW').maximize().script, `${new Intl.Locale('EN-us')}`, (1e3).toLocaleString(new Intl.Locale('de'))]",
  "[Intl.getCanonicalLocales('EN-us'), Intl.NumberFormat.supportedLocalesOf(['de', 'xx'])]",
  "['i'.toLocaleUpperCase('tr'), 'I'.toLocaleLowerCase('tr')]",
  `${WORDS}.sort((a, b) => a.localeCompare(b))`,
  `['sv', 'cs', 'zh', 'de-u-co-phonebk'].map((locale) => ${WORDS}.sort(new Intl.Collator(locale).compare))`,
  `[{ numeric: true }, { caseFirst: 'upper' }, { ignorePunctuation: true }].map((o) => ${WORDS}.sort((a, b) => a.localeCompare(b, 'en', o)))`,
  "['base', 'accent', 'case', 'variant'].map((sensitivity) => ['á', 'A'].map((b) => 'a'.localeCompare(b, ['en'], { sensitivity })))",
  "[...new Intl.Segmenter('en', { granularity: 'word' }).segment('Hi, 👨‍👩‍👧 world!')]",
  "[...new Intl.Segmenter().segment('é👨‍👩‍👧🇩🇪🇫🇷x'.repeat(200))].map((s) => s.index).join()",
  "[...new Intl.Segmenter('en', { granularity: 'sentence' }).segment('One is here. And two? '.repeat(90))].length",
  "new Intl.Segmenter('en', { granularity: 'word' }).segment('one two').containing(5).segment",
  "[() => new Intl.NumberFormat('no_such'), () => new Intl.NumberFormat('en', { style: 'currency' })].map((f) => { try { f() } catch (e) { return e.name } })",
]) {
  cellTest(`gives what the host gives: ${expression.slice(0, 90)}`, async ({ run }) => {
    // oxlint-disable-next-line no-eval
    assertOutput(await run(`text([${expression}])`), [JSON.stringify([eval(expression)])]);
  });
}

cellTest("dates and the default locale follow the host's environment", async ({ engine }) => {
  const host = startHost(
    async ({ CellRuntime }, engine, expression) => {
      const { items } = await new CellRuntime({ engine }).execute({ source: `text(${expression})` });
      console.log(items[0].text);
    },
    { env: { TZ: "Asia/Tokyo" }, args: [engine, `[${DATE}.getHours(), ${DATE}.toLocaleTimeString('en-GB')]`] },
  );
  assert.equal(await host.line(), '[12,"12:04:05"]');
});

cellTest("an Intl call that would stall the host is refused", async ({ run, engine }) => {
  const response = await run("text(new Intl.ListFormat('en').format(['x'.repeat(1e6)]).length)");
  if (engine === "quickjs") assertFailure(response, /^RangeError: .*256 KiB/);
  else assert.deepEqual(texts(response), ["1000000"]);
});
