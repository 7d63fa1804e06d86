"""Updates for a guest's distribution, from a source of packages on the guest itself."""

OFFER = r"""
mkdir -p /srv/updates; cd /srv/updates
package() {
  mkdir -p build/DEBIAN
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: lab\nDescription: test\n' $1 $2 >build/DEBIAN/control
  printf '#!/bin/sh\n%s\n' "$3" >build/DEBIAN/postinst; chmod 755 build/DEBIAN/postinst
  dpkg-deb --build build $1_$2.deb >/dev/null
  { cat build/DEBIAN/control; echo "Filename: ./$1_$2.deb"; echo "Size: $(stat -c %s $1_$2.deb)"
    echo "SHA256: $(sha256sum <$1_$2.deb | head -c 64)"; echo; } >>Packages
}
package lab-fix 1 :; dpkg -i lab-fix_1.deb >/dev/null
package lab-fix 2 "$(cat)"
package containerd 99 :
echo 'deb [trusted=yes] file:/srv/updates ./' >/etc/apt/sources.list.d/updates.list
"""


def offer_update(site, name, *, needs_a_reboot):
    """Of the package lab-fix. A newer containerd comes with it, which holds nothing."""
    site.sh(name, OFFER, "touch /run/reboot-required" if needs_a_reboot else ":")


def version_of(site, name, package):
    return site.sh(name, f"dpkg-query --show --showformat='${{Version}}' {package}")


def boots(site):
    """By machine, something that changes with each of its boots. Containers share the kernel's boot id."""
    return {name: site.sh(name, "stat -c %y /run/cloud-init/result.json") for name in site.machines}
