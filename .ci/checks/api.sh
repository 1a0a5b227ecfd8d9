#!/usr/bin/env bash
# Compares the exported API with its baseline, which is one file of export data for each public package.
# It fails on any change that the baseline lacks, and on a deprecated wrapper. See docs/compatibility.md.
#
# scripts/update-baselines gives "update", which records additions, and breaks that the changelog names.
set -euo pipefail

mode=${1:-check}
apidiff_version=v0.0.0-20261211212107-2c960c75c82f
baselines=compat/testdata/api
module=$(go list -m)
export CGO_ENABLED=0

tools=${XDG_CACHE_HOME:-$HOME/.cache}/gradus-apidiff/$apidiff_version-$(go env GOVERSION)
[[ -x $tools/apidiff ]] || GOBIN=$tools go install "golang.org/x/exp/cmd/apidiff@$apidiff_version"

# A baseline's name is its package's path, with . for /.
public=$(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... |
  grep -vE '/internal(/|$)' | sed "s#^$module/##; s#/#.#g")
recorded=$(find "$baselines" -name '*.gz' -exec basename {} .gz \;)
export_data=$(mktemp)
trap 'rm -f "$export_data"' EXIT

# Types such as autograd.Var are internal structs under another name, used only through pointers. All that
# apidiff can see of their hidden fields is whether == compiles, which is no part of the promise.
drop_hidden_changes() {
  awk '/^- (Tensor|Runtime|Var|Tape|Param|Replica): old is comparable, new is not$/ { next }
    /^[A-Z].* changes:$/ { heading = $0 "\n"; next }
    { print heading $0; heading = "" }'
}

if grep -rnE --include='*.go' '^\s*// Deprecated:' .; then
  echo "remove these, and give the upgrade step in CHANGELOG.md" >&2
  exit 1
fi

unreleased=$(awk '/^## / { inside = $0 == "## Unreleased" } inside' CHANGELOG.md)

# without_upgrade_step PACKAGE prints the breaks of a report that the changelog doesn't name.
without_upgrade_step() {
  awk '/ changes:$/ { breaks = /^Incompatible/; next } breaks' |
    sed -E 's/^- the package.*//; s/^- //; s/:.*//; s/[(*)]//g; s/^./.&/' |
    while read -r name; do
      grep -qF "\`$1$name\`" <<<"$unreleased" || echo "$1$name"
    done
}

silent='' changed=()
for name in $(printf '%s\n' "$public" "$recorded" | sort -u); do
  package=${name//.//}
  if ! grep -qxF "$name" <<<"$public"; then
    report=$'Incompatible changes:\n- the package is gone'
  elif ! grep -qxF "$name" <<<"$recorded"; then
    report=$'Compatible changes:\n- the package is new'
  else
    gzip -dc "$baselines/$name.gz" >"$export_data"
    report=$("$tools/apidiff" "$export_data" "$module/$package" | drop_hidden_changes)
  fi
  grep -q '^- ' <<<"$report" || continue
  printf '%s: %s\n' "$package" "$report"
  changed+=("$name")
  silent+=$(without_upgrade_step "${package##*/}" <<<"$report" | tr '\n' ' ')
done

if [[ -n $silent ]]; then
  echo "this breaks programs: keep these, or if users gain, give their upgrade steps in CHANGELOG.md: $silent" >&2
  exit 1
elif ((${#changed[@]} == 0)); then
  echo "the API of $(grep -c . <<<"$public") packages is that of the baseline"
  exit 0
elif [[ $mode == check ]]; then
  echo "the baseline lacks these changes: if they are meant, run scripts/update-baselines" >&2
  exit 1
fi

for name in "${changed[@]}"; do
  if grep -qxF "$name" <<<"$public"; then
    # Export data records the paths of source files.
    GOFLAGS="$(go env GOFLAGS) -trimpath" "$tools/apidiff" -w "$export_data" "$module/${name//.//}"
    gzip -9n <"$export_data" >"$baselines/$name.gz"
  else
    rm "$baselines/$name.gz"
  fi
done
