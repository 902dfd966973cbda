# The second task: what a developer would type to fix a bug and commit it. Every agent runs the same list.
prompt: The cart's total is broken. Fix it, run the tests and commit.
commands:
- git status
- git log --oneline -5
- ls
- find . -name '*.py' -not -path './.git/*'
- rg -n total
- grep -rn "def " shop tests
- cat shop/cart.py
- python -m shop.cart # a traceback
- pytest # fails
- sed -i 's/item.cost/item.price/' shop/cart.py
- ls -la shop
- pytest -q # passes
- node --test
- gcc -o /dev/null native/round.c # a compiler error
- 'out=$(mktemp) && python -m shop.cart > "$out" && wc -c "$out"'
- date
- time python -c 'import shop.cart; print(shop.cart.Cart())'
- &slow python migrate.py
- git diff
- git add -A
- git commit -m "Fix the cart's total"
- git log -2 --stat
- git status --short --branch
- ls -la
slow: *slow
# What the scripted model must have heard, to show that the commands did their work.
heard: [Traceback, 1 failed, 2 passed, duration_ms, undeclared, migrated 80 of 80, 2 files changed]
# Not yet committed, so that a bug in it changes no commit hash, and first shows in the tests.
uncommitted:
  path: shop/tax.py
  content: |
    def with_tax(amount):
        return amount * 110 // 100
  bug: ["110", "101"]
files:
  .gitignore: |
    __pycache__/
    .pytest_cache/
  pytest.ini: |
    [pytest]
    pythonpath = .
  shop/__init__.py: ""
  shop/cart.py: |
    from collections import namedtuple

    from shop.tax import with_tax

    Item = namedtuple("Item", "name price")


    class Cart:
        def __init__(self, *items):
            self.items = items

        def total(self):
            return with_tax(sum(item.cost for item in self.items))


    if __name__ == "__main__":
        print(Cart(Item("tea", 300)).total())
  tests/test_cart.py: |
    from shop.cart import Cart, Item


    def test_empty_total():
        assert Cart().total() == 0


    def test_total():
        assert Cart(Item("tea", 300), Item("cup", 700)).total() == 1100
  web/total.js: |
    exports.total = (prices) => prices.reduce((sum, price) => sum + price, 0);
  web/total.test.js: |
    const assert = require("node:assert");
    const test = require("node:test");
    const { total } = require("./total");

    test("adds", () => assert.equal(total([1, 2]), 3));
    test("starts at zero", () => assert.equal(total([]), 0));
  native/round.c: |
    int main(void) { return total; }
  migrate.py: |
    import time

    start = time.monotonic()
    for row in range(1, 81):
        time.sleep(max(start + row / 4 - time.monotonic(), 0))
        print(f"migrated {row} of 80", flush=True)
