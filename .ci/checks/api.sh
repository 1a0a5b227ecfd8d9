#!/usr/bin/env bash
# Compares the exported API with its baseline, which is one file of export data for each public package.
# It fails on a break, and on an addition that the baseline lacks. See docs/compatibility.md.
#
# scripts/update-baselines gives "update", which records additions, or "update-with-breaks".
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

broken=0 changed=()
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
  if grep -q '^Incompatible' <<<"$report"; then broken=1; fi
done

if ((broken)) && [[ $mode != update-with-breaks ]]; then
  echo "this breaks programs written against a release: keep the old names and signatures, and add beside them" >&2
  exit 1
elif ((${#changed[@]} == 0)); then
  echo "the API of $(grep -c . <<<"$public") packages is that of the baseline"
  exit 0
elif [[ $mode == check ]]; then
  echo "the baseline lacks these additions: if they are to stay for ever, run scripts/update-baselines" >&2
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
