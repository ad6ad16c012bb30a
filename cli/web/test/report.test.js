// What the report shows, and how it is filtered.

import assert from "node:assert/strict";
import { test } from "node:test";
import { OBJECTS, object, open, POLICIES, policy, shows } from "./support.js";

const HOSTILE = `</script><!--<script><img src=x onerror="document.title='run'"> &amp; @@objects@@`;

test("findings are grouped by top owner, beside the policy's description", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  await shows(page, "6 results in 2 owners", ["web", "db"]);
  assert.equal(await page.locator("#coverage h2").textContent(), "6 failures");
  assert.deepEqual(await page.locator(".tile b").allTextContents(), ["6", "0", "0", "4", "0"]);
  const worst = page.locator(".policy").first();
  assert.equal(await worst.locator(".description").textContent(), "Objects need team.");
  assert.deepEqual(await worst.locator(".chip").allTextContents(), [
    "Pod web-1-a objects.yaml:1",
    "ReplicaSet web-1 objects.yaml:3",
  ]);
});

test("owners that refer to each other are still listed", async (t) => {
  const page = await open(t, POLICIES, [object("shop Pod a Pod b"), object("shop Pod b Pod a")]);
  await shows(page, "4 results in 2 owners", ["a", "b"]);
});

test("filters combine, and outlast a reload", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  await page.getByLabel("Severity").selectOption("high");
  await shows(page, "2 results in 1 owner", ["web"]);
  await page.getByLabel("Namespace").selectOption("data");
  await shows(page, "0 results in 0 owners", []);
  await page.locator(".tile.pass").click();
  await page.reload();
  await shows(page, "2 results in 1 owner", ["db"]);
  await page.getByText("Reset").click();
  await page.getByLabel("Policy").selectOption("need-tier");
  await shows(page, "4 results in 2 owners", ["web", "db"]);
});

test("the keyboard reaches the charts, the search and the findings", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  /** @param {string} selector */
  const tabTo = async (selector) => {
    for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
      assert.ok(presses < 30, `Tab does not reach ${selector}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo(".key.low");
  await page.keyboard.press("Enter");
  await shows(page, "4 results in 2 owners", ["web", "db"]);
  assert.equal(await page.locator(":focus").getAttribute("aria-pressed"), "true");
  await tabTo(".owner:not([open]) summary");
  await page.keyboard.press("Enter");
  await page.getByText("Pod db-0").waitFor();
  await page.keyboard.type("/DATA db-1");
  await shows(page, "1 result in 1 owner", ["db"]);
});

test("the theme follows the system until it is switched", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByText("Switch theme").click();
  assert.equal(await background(), light);
  await page.reload();
  assert.equal(await background(), light);
});

test("an incomplete scan says so, though nothing failed", async (t) => {
  const page = await open(t, POLICIES, [OBJECTS[2]], "-r", "missing.yaml");
  assert.match(await page.locator("#coverage").innerText(), /The scan is incomplete.*missing\.yaml/s);
  assert.match(await page.locator("#owners").innerText(), /the scan is incomplete/);
  assert.match(await page.title(), /incomplete/);
});

test("a scan that matched nothing does not look like a pass", async (t) => {
  const page = await open(t, POLICIES, [object("shop StatefulSet db")]);
  assert.equal(await page.locator("#coverage h2").textContent(), "Nothing matched");
});

test("text from resources and policies stays text", async (t) => {
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: HOSTILE, namespace: HOSTILE } };
  const page = await open(t, [policy("team", HOSTILE, HOSTILE)], [pod], "-r", "<img src=x>.yaml");
  await shows(page, "1 result in 1 owner", [HOSTILE]);
  for (const selector of [".description", ".message p", ".where", "#by-namespace", "#namespace"]) {
    assert.ok((await page.locator(selector).textContent())?.includes(HOSTILE), selector);
  }
  assert.equal(await page.locator("img").count(), 0);
});

test("30,000 findings make a small page, in which each can be found", async (t) => {
  const policies = Array.from({ length: 10 }, (_, index) => policy(`label${index}`, "medium"));
  const pods = Array.from({ length: 3000 }, (_, index) => object(`team-${index % 50} Pod pod-${index}`));
  const page = await open(t, policies, pods);
  assert.equal(await page.getByRole("status").textContent(), "30,000 results in 3,000 owners");
  assert.ok((await page.locator("*").count()) < 2000);
  await page.locator(".list > .more").click();
  assert.equal(await page.locator(":focus .name").textContent(), "pod-40");
  await page.getByRole("searchbox").fill("pod-2999 label7");
  await shows(page, "1 result in 1 owner", ["pod-2999"]);
});

test("passes are neither charted as findings nor listed above them", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  const charts = () => page.locator(".charts").innerText();
  const before = await charts();
  await page.locator(".tile.pass").click();
  await shows(page, "10 results in 2 owners", ["web", "db"]);
  assert.equal(await charts(), before);
  await page.getByLabel("Namespace").selectOption("data");
  assert.deepEqual(await page.locator(".policy h3").allTextContents(), ["need-tier low", "need-team pass"]);
});

test("no total is broken or sticks out, at any width", async (t) => {
  const policies = Array.from({ length: 10 }, (_, index) => policy(`label${index}`, "medium"));
  const pods = Array.from({ length: 1200 }, (_, index) => object(`shop Pod pod-${index}`));
  const page = await open(t, policies, pods);
  for (const width of [360, 480, 640, 800, 992, 1024, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    const faulty = await page.locator(".tile b, .tile .share, .ring b, .key b, .bar b").evaluateAll((numbers) =>
      numbers.flatMap((number) => {
        const text = document.createRange();
        text.selectNodeContents(number);
        const frame = number.closest(".tile, .card")?.getBoundingClientRect();
        const sticksOut = !frame || text.getBoundingClientRect().right > frame.right;
        return text.getClientRects().length > 1 || sticksOut ? [number.textContent] : [];
      }),
    );
    assert.deepEqual(faulty, [], `at ${width} px`);
  }
});

test("a search puts an exact name first, and tells a clean workload from a typo", async (t) => {
  const worse = Array.from({ length: 3 }, (_, index) => object(`shop Pod mailer-1${index}`));
  const clean = [object("shop Pod mailer-2", { team: "a", tier: "b" }), object("shop StatefulSet mailer-3")];
  const page = await open(t, POLICIES, [...worse, object("shop Pod mailer-1", { team: "a" }), ...clean]);
  await page.getByRole("searchbox").fill("mailer-2");
  await page.getByText("shop/Pod/mailer-2 was scanned, and has no failure.").waitFor();
  assert.match(await page.locator("#owners").innerText(), /not ticked above match: 2 pass/);
  await page.getByRole("searchbox").fill("mailer-1");
  await shows(page, "7 results in 4 owners", ["mailer-1", "mailer-10", "mailer-11", "mailer-12"]);
  await page.getByRole("searchbox").fill("mailer-3");
  await page.getByText("shop/StatefulSet/mailer-3 was scanned, and has no result.").waitFor();
  await page.getByRole("searchbox").fill("mialer");
  await page.getByText("No result matches these filters.").waitFor();
});
