#!/usr/bin/env bash
# Makes a bundle from `sigmatrack deploy` this machine's configuration, and runs the units that it lists and no others.
set -euo pipefail

bundle=$1
config=${DESTDIR:-}/etc/sigmatrack
mapfile -t units < "$bundle/units"

for unit in "${units[@]}"; do
  if [[ ! -e ${DESTDIR:-}/etc/systemd/system/${unit/@*./@.} ]]; then
    echo "error: $unit is not installed here; deploy a node with --camera and --server, or run install.sh server" >&2
    exit 1
  fi
done

rm -rf "$config.new" "$config.old"
cp -r "$bundle" "$config.new"
chown -R root:sigmatrack "$config.new"
chmod -R u=rwX,g=rX,o= "$config.new"
chown -R sigmatrack "$config.new/keys"
chmod -R go= "$config.new/keys"

if [[ -f $config/units ]]; then
  mapfile -t former < "$config/units"
  systemctl disable --now "${former[@]}" || true
  grep -vxFf "$bundle/units" "$config/units" | sed 's/.*/Stopped &, which this deployment leaves out./' || true
fi
[[ ! -d $config ]] || mv "$config" "$config.old"
mv "$config.new" "$config"
systemctl enable sigmatrack.target "${units[@]}"
systemctl restart --no-block sigmatrack.target "${units[@]}"
for name in $(grep -v '^ *#' "$config/site.toml" | grep -oP '\$\{\K\w+(?=\})' | sort -u); do
  grep -qs "^$name=" "$config-secrets" || echo "warning: they will fail until /etc/sigmatrack-secrets has a line $name=..."
done
echo "Starting ${units[*]}. Follow them with: journalctl -f -u 'sigmatrack*'"
