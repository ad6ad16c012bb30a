// Scrolling, reloading, going back, and links.

import assert from "node:assert/strict";
import { test } from "node:test";
import { OBJECTS, object, open, POLICIES, shows } from "./support.js";

const CROWD = Array.from({ length: 200 }, (_, index) => object(`team-${index % 2} Pod pod-${index}`));

test("a filter that is changed far down the list shows its first row", async (t) => {
  const page = await open(t, POLICIES, CROWD);
  await page.locator(".list > .more").scrollIntoViewIfNeeded();
  await page.getByLabel("Namespace").selectOption("team-1");
  const filters = await page.locator("#filters").boundingBox();
  const first = await page.locator(".owner").first().boundingBox();
  assert.ok(filters && first && first.y >= Math.max(0, filters.y + filters.height), JSON.stringify(first));
});

test("an open workload outlasts a reload, even beyond the first page", async (t) => {
  const page = await open(t, POLICIES, CROWD);
  await page.locator(".list > .more").click();
  for (const name of ["pod-3", "pod-70", "pod-3"])
    await page.locator(".owner .name").getByText(name, { exact: true }).click();
  await page.reload();
  assert.deepEqual(await page.locator(".owner[open] .name").allTextContents(), ["pod-70"]);
});

test("Back undoes a filter, and a whole search", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  await page.getByLabel("Severity").selectOption("low");
  await page.getByRole("searchbox").fill("db");
  await shows(page, "2 results in 1 owner", ["db"]);
  await page.getByRole("searchbox").fill("db-1");
  await shows(page, "1 result in 1 owner", ["db"]);
  await page.goBack();
  await shows(page, "4 results in 2 owners", ["web", "db"]);
  assert.equal(await page.getByRole("searchbox").inputValue(), "");
  await page.goBack();
  await shows(page, "6 results in 2 owners", ["web", "db"]);
  await page.goForward();
  await shows(page, "4 results in 2 owners", ["web", "db"]);
});

test("a value in the address that the report lacks is shown as such", async (t) => {
  const page = await open(t, POLICIES, OBJECTS);
  await page.goto(`${page.url()}#namespace=gone&cluster=old&results=nonsense`);
  await shows(page, "0 results in 0 owners", []);
  assert.equal(await page.locator("#namespace :checked").textContent(), "gone (not in this report)");
  await page.getByLabel("Cluster").selectOption("");
  await page.getByLabel("Namespace").selectOption("");
  await shows(page, "6 results in 2 owners", ["web", "db"]);
  assert.equal(await page.locator("option.unknown").count(), 0);
});
