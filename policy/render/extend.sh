#!/bin/sh
# Runs inside the build of a layered image, and adds extensions and a kernel type from the extensions image.
# Usage: extend.sh EXTENSIONS-IMAGE KERNEL-TYPE [EXTENSION]...
set -eu
export LC_ALL=C

image=$1 kernel=$2
shift 2
repository=$image/usr/share/rpm-ostree/extensions
table=${0%/*}/packages

fail() {
    echo "mcagent: $*" >&2
    exit 1
}

# field FILE KEY: a value from a file in the form of os-release.
field() {
    sed -n "s/^$2=//p" "$1" | tail -n 1 | tr -d "\"'"
}

os() {
    field /usr/lib/os-release "$1"
}

# Trees, for native ostree.

architecture() {
    uname -m | sed 's/x86_64/x86-64/; s/aarch64/arm64/; s/ppc64le/ppc64-le/; s/i686/x86/; s/armv7l/arm/'
}

# expect FILE KEY VALUE
expect() {
    [ "$(field "$1" "$2")" = "$3" ] ||
        fail "${1##*/extension-release.} is built for $2=$(field "$1" "$2"), and the OS has $2=$3;" \
            "use an extensions image that is built for this OS"
}

# The rules are systemd-sysext's.
check_tree() {
    usr=$image/extensions/$1/usr
    marker=$usr/lib/extension-release.d/extension-release.$1
    [ -d "$usr" ] || fail "the extensions image has no $1; it offers: $(cd "$image/extensions" && echo *)"
    [ -f "$marker" ] || fail "$1 has no ${marker##*/} to say which OS it is built for; add one"
    [ ! -e "$usr/lib/os-release" ] || fail "$1 would replace the OS's /usr/lib/os-release; rebuild it without"

    case $(field "$marker" ARCHITECTURE) in
    '' | _any) ;;
    *) expect "$marker" ARCHITECTURE "$(architecture)" ;;
    esac
    [ "$(field "$marker" ID)" != _any ] || return 0
    id=$(os ID)
    expect "$marker" ID "${id:-linux}"
    if [ -n "$(os SYSEXT_LEVEL)" ] && [ -n "$(field "$marker" SYSEXT_LEVEL)" ]; then
        expect "$marker" SYSEXT_LEVEL "$(os SYSEXT_LEVEL)"
    elif [ -n "$(os VERSION_ID)" ]; then
        expect "$marker" VERSION_ID "$(os VERSION_ID)"
    fi
}

# A container has the defaults in /etc, and the agent's import lays that over /usr/etc.
merge_tree() {
    find "$image/extensions/$1/usr" -mindepth 1 -maxdepth 1 | while read -r part; do
        if [ "${part##*/}" = etc ]; then target=/; else target=/usr/; fi
        cp -a --remove-destination "$part" "$target"
    done
}

holds() {
    for path in "$image/extensions/$1"/usr/lib/modules/*/"$2"; do
        [ -f "$path" ] || return 1
    done
}

add_trees() {
    if [ "$kernel" != default ]; then
        check_tree "kernel-$kernel"
        { holds "kernel-$kernel" vmlinuz && holds "kernel-$kernel" initramfs.img; } ||
            fail "kernel-$kernel lacks usr/lib/modules/KVER/vmlinuz or initramfs.img; add them"
        for path in /usr/lib/modules/*/vmlinuz; do
            rm -rf "${path%/*}"
        done
        rm -f /boot/vmlinuz* /boot/initramfs* /usr/lib/ostree-boot/vmlinuz* /usr/lib/ostree-boot/initramfs*
        merge_tree "kernel-$kernel"
    fi
    for name; do
        check_tree "$name"
        ! holds "$name" vmlinuz || fail "$name holds a kernel; ask for it by spec.kernelType"
        merge_tree "$name"
    done
}

# Packages, for rpm-ostree.

release() {
    version=$(os VERSION_ID)
    case $(os PLATFORM_ID):$(os ID) in
    platform:el*) os PLATFORM_ID | sed 's/^platform://' ;;
    *:fedora) echo "fc${version%%.*}" ;;
    *:rhel | *:centos) echo "el${version%%.*}" ;;
    esac
}

# row KIND NAME: its packages on this OS.
row() {
    section=$(release)
    grep -q "^$section " "$table" || section=any
    sed -n "s/^$section $1 $2 //p" "$table"
}

# packages KIND NAME: the same, but for the optional ones that the repository lacks.
packages() {
    [ -n "$(row "$1" "$2")" ] ||
        fail "no packages are known for the $1 $2; add them to /etc/mcagent/packages.conf in the config"
    for package in $(row "$1" "$2"); do
        if [ -n "$(find "$repository" -name "${package%\?}-[0-9]*.rpm")" ]; then
            echo "${package%\?}"
        elif [ "$package" = "${package%\?}" ]; then
            fail "the extensions image lacks $package, which the $1 $2 needs; choose a stream that has it"
        fi
    done
}

list_var() {
    find /var -path /var/cache -prune -o -type d -print | sort
}

# shellcheck disable=SC2086 # The lists are of words.
add_packages() {
    set -f
    extensions='' swap=''
    for name; do
        extensions="$extensions $(packages extension "$name")"
    done
    if [ "$kernel" != default ]; then
        for package in $(row kernel default); do
            if /usr/bin/rpm -q --quiet "${package%\?}"; then swap="$swap ${package%\?}"; fi
        done
        wanted=$(packages kernel "$kernel")
        for package in $wanted; do
            swap="$swap --install=$package"
        done
    fi

    before=$(list_var)
    entry=/etc/yum.repos.d/mcagent-extensions.repo
    mkdir -p "${entry%/*}" /usr/lib/tmpfiles.d
    printf '%s\n' '[mcagent-extensions]' name=Extensions "baseurl=file://$repository" gpgcheck=0 \
        skip_if_unavailable=False >"$entry"
    [ -z "$extensions" ] || rpm-ostree install $extensions
    if [ -n "$swap" ]; then
        # Where kernel-install does not know of ostree, only rpm-ostree's wrappers make the initramfs.
        grep -rqs '^layout=ostree' /usr/lib/kernel || rpm-ostree cliwrap install-to-root /
        rpm-ostree override remove $swap
    fi
    rm -rf "$entry" /var/cache/rpm-ostree

    # An update never brings an image's /var, so the boot has to make the packages' directories there.
    list_var | grep -vxF "$before" | while read -r path; do
        stat -c 'd "%n" %a %U %G -' "$path"
    done >/usr/lib/tmpfiles.d/mcagent-extensions.conf
}

if [ -d "$repository" ] && command -v rpm-ostree >/dev/null; then
    add_packages "$@"
elif [ -d "$image/extensions" ]; then
    add_trees "$@"
else
    fail "the extensions image has neither /extensions nor, for an OS with rpm-ostree," \
        "${repository#"$image"}; use one that is built for this OS"
fi
