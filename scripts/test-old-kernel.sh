#!/usr/bin/env bash
# Runs the sandbox's tests as an ordinary user on Debian's own kernel, under qemu, with and without user namespaces.
# The guest sees this machine's files read-only, and has no network. It needs root, a build, and Debian's
# qemu-system-x86, busybox-static and cpio. Arguments are names in __test__/sandbox; by default, all that are quick.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
names=${*:-files secrets protected network}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

package=$(apt-cache depends linux-image-amd64 | grep -om1 'linux-image-[0-9].*')
apt-get download -qq "$package" 2>/dev/null
dpkg-deb -x ./*.deb kernel
mkdir -p initramfs/{bin,modules,host,changes,root}
cp "$(command -v busybox)" initramfs/bin/
modules="virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet 9pnet_virtio 9p overlay"
for module in $modules; do find kernel -name "$module.ko" -exec cp {} initramfs/modules/ \; ; done

cat > initramfs/tests <<END
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm; mount -t devpts -o ptmxmode=666 pts /dev/pts; ln -s /proc/self/fd /dev/fd
for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o mode=1777 tmp \$folder; done
/busybox ip link set lo up
useradd --create-home tester
uname -r
for has_view in true false; do
  \$has_view || echo 0 > /proc/sys/user/max_user_namespaces
  for name in $names; do
    setpriv --reuid=tester --regid=tester --clear-groups --reset-env env EXPECT_VIEW=\$has_view CI=1 \\
      $(command -v node) --test-reporter=spec $project/__test__/sandbox/\$name.test.mjs > /tmp/report 2>&1 \\
      && echo "PASSED \$name, view: \$has_view" || { cat /tmp/report; echo "FAILED \$name, view: \$has_view"; }
  done
done
echo FINISHED
/busybox poweroff -f
END
cat > initramfs/init <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
# Twice, because the order in which they depend on each other differs between kernels.
for module in $modules $modules; do insmod /modules/\$module.ko 2>/dev/null; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t tmpfs tmp /changes; mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /root
cp /tests /bin/busybox /root/
PATH=/usr/sbin:/usr/bin:/bin exec switch_root /root /bin/bash /tests
END
chmod +x initramfs/init
(cd initramfs && find . | cpio --quiet -o -H newc) > initrd

timeout 3600 qemu-system-x86_64 -m 3G -cpu max -nographic -no-reboot -nic none -kernel kernel/boot/vmlinuz-* -initrd initrd \
  -append "console=ttyS0 quiet panic=-1" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap < /dev/null | tee log
grep -q ^FINISHED log && ! grep -q ^FAILED log
