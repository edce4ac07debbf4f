#!/bin/sh
# Installs lazyset from a wheel and from a git URL, each into a clean environment outside the checkout, and uses it there.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LAZYSET_CACHE="$scratch/cache"
sed -n '/^```python/,/^```$/p' "$root/README.md" | grep -v '^```' > example.py

use() {
    env/bin/python example.py
    env/bin/lazyset describe notes.parquet --format csv | grep -q '^"\?text'
    env/bin/python -c "import lazyset; lazyset.Dataset.from_dict({'a': [1]}).with_format('torch')" 2>&1 | grep -q 'lazyset\[torch\]'
}

"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir wheel "$root"
env/bin/pip install --quiet wheel/*.whl
use
if [ -e "$root/.git" ]; then
    env/bin/pip uninstall --quiet --yes lazyset
    env/bin/pip install --quiet "git+file://$root"
    use
fi
echo "The installed package works."
