#!/usr/bin/env bash
# Installs, upgrades or removes the fundus-edge service on Debian, Ubuntu and JetPack. Safe to run again.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: sudo deploy/install.sh [--wheels DIR] [--tensorrt] [--python PROGRAM]
       sudo deploy/install.sh --uninstall

  --wheels DIR  Install from this folder, with no network. Fill it on a like machine: pip wheel . --wheel-dir DIR
  --tensorrt    Also install pycuda, see the system's TensorRT, and let the service reach the GPU
  --uninstall   Remove the program. Settings and results stay
TEXT
}
die() { echo "Error: $*" >&2; exit 1; }

here=$(cd "$(dirname "$0")" && pwd)
home=/opt/fundus-edge settings=/etc/fundus-edge unit=/etc/systemd/system/fundus-edge.service
python=/usr/bin/python3 wheels='' tensorrt='' uninstall=''
while (($#)); do
  case $1 in
    --wheels) wheels=$(realpath -e "${2:?needs a folder}"); shift ;;
    --python) python=${2:?needs a program}; shift ;;
    --tensorrt) tensorrt=1 ;;
    --uninstall) uninstall=1 ;;
    -h | --help) usage; exit ;;
    *) usage >&2; exit 2 ;;
  esac
  shift
done
((EUID == 0)) || die "run this with sudo"
umask 022
has_systemd() { [[ -d /run/systemd/system ]]; }

if [[ $uninstall ]]; then
  if has_systemd && [[ -e $unit ]]; then systemctl disable --now --quiet fundus-edge; fi
  rm -rf "$home" "$unit" "$unit.d/nvidia.conf" /usr/local/bin/fundus-edge /etc/udev/rules.d/70-fundus-edge.rules \
    /etc/systemd/system/multi-user.target.wants/fundus-edge.service
  if has_systemd; then systemctl daemon-reload; fi
  echo "Removed. $settings, /var/lib/fundus-edge and their user are kept."
  exit
fi

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || die "$python is not Python 3.10 or newer; give --python"
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  [[ ! $wheels ]] || die "install the package python3-venv first"
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv
fi
[[ ! -e $unit.d/nvidia.conf ]] || tensorrt=1

# Each release gets an environment of its own, so the running one is untouched until the new one is whole.
mkdir -p "$home"
release=$(mktemp -d "$home/release-XXXXXX")
chmod 755 "$release"
trap 'rm -rf "$release"' EXIT
"$python" -m venv ${tensorrt:+--system-site-packages} "$release"
if [[ $wheels ]]; then
  source=(--no-index --find-links "$wheels" "fundus-edge${tensorrt:+[tensorrt]}")
else
  source=("$(dirname "$here")${tensorrt:+[tensorrt]}")
fi
PATH=$PATH:/usr/local/cuda/bin "$release/bin/pip" install --quiet --disable-pip-version-check "${source[@]}"

id fundus-edge &>/dev/null || useradd --system --user-group --home-dir /var/lib/fundus-edge --shell /usr/sbin/nologin fundus-edge
for group in dialout video render; do
  if getent group $group >/dev/null; then usermod --append --groups $group fundus-edge; fi
done
runuser -u fundus-edge -- "$release/bin/fundus-edge" --version || die "the service's user cannot run $python"
install -d -m 750 -g fundus-edge "$settings" "$settings/keys"
if [[ ! -e $settings/settings.toml ]]; then
  install -m 640 -g fundus-edge "$here/settings.toml" "$settings/settings.toml"
  install -d -m 2750 -g fundus-edge /srv/fundus-edge/camera
fi
install -D -m 644 "$here/fundus-edge.service" "$unit"
install -D -m 644 "$here/70-fundus-edge.rules" /etc/udev/rules.d/70-fundus-edge.rules
if [[ $tensorrt ]]; then
  # NVIDIA's device nodes differ from release to release. DeviceAllow= also undoes what ProtectClock= implies.
  mkdir -p "$unit.d"
  printf '[Service]\nDevicePolicy=auto\nDeviceAllow=\nProtectClock=no\n' >"$unit.d/nvidia.conf"
fi

earlier=$(readlink "$home/current" || true)
switch_to() { sync -f "$1" && ln -sfn "$1" "$home/next" && mv -T "$home/next" "$home/current"; }
switch_to "$release"
trap - EXIT
ln -sfn "$home/current/bin/fundus-edge" /usr/local/bin/fundus-edge

if has_systemd; then
  { udevadm control --reload && udevadm trigger --subsystem-match=leds --subsystem-match=tty; } &>/dev/null || true
  systemctl daemon-reload
  systemctl enable --quiet fundus-edge
  if ! systemctl restart fundus-edge; then
    journalctl --unit fundus-edge --lines 10 --no-pager >&2 || true
    [[ $earlier ]] || die "the service did not start"
    switch_to "$earlier"
    systemctl restart fundus-edge || true
    rm -rf "$release"
    die "the new release did not start, so the one before is back"
  fi
else
  systemctl enable --quiet fundus-edge  # as in an image that has not booted yet
fi
find "$home" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
echo "Installed. Edit $settings/settings.toml, then: sudo systemctl reload fundus-edge; sudo fundus-edge status"
