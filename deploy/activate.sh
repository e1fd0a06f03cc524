#!/usr/bin/env bash
# Makes a bundle from `sigmatrack deploy` this machine's configuration, and runs the units that it lists and no others.
set -euo pipefail

bundle=$1
config=${DESTDIR:-}/etc/sigmatrack
mapfile -t units < "$bundle/units"

rm -rf "$config.new" "$config.old"
cp -r "$bundle" "$config.new"
chown -R root:sigmatrack "$config.new"
chmod -R u=rwX,g=rX,o= "$config.new"
chown -R sigmatrack "$config.new/keys"
chmod -R go= "$config.new/keys"

if [[ -d $config ]]; then
  mapfile -t former < "$config/units"
  systemctl disable --now "${former[@]}"
  mv "$config" "$config.old"
fi
mv "$config.new" "$config"
systemctl enable sigmatrack.target "${units[@]}"
systemctl restart --no-block sigmatrack.target "${units[@]}"
echo "Started ${units[*]}. Follow them with: journalctl -f -u 'sigmatrack*'"
