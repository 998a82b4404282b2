#!/bin/sh
# Packs what "make deb" installed under BUILD/deb into BUILD/modelrepo_VERSION_ARCH.deb.
# usage: deb.sh BUILD VERSION
set -eu

cd "$1/deb"
root=debian/modelrepo
strip --strip-unneeded $root/usr/bin/modelrepo $root/usr/lib/libmodelrepo.so.0
strip --strip-debug $root/usr/lib/libmodelrepo.a
gzip -9n $root/usr/share/man/man1/modelrepo.1
cp $root/usr/share/doc/modelrepo/LICENSE $root/usr/share/doc/modelrepo/copyright

# dpkg-shlibdeps wants to be run from the top of a source package.
printf 'Source: modelrepo\n\nPackage: modelrepo\nArchitecture: any\n' >debian/control
mkdir $root/DEBIAN
depends=$(dpkg-shlibdeps -O $root/usr/bin/modelrepo $root/usr/lib/libmodelrepo.so.0)

echo 'activate-noawait ldconfig' >$root/DEBIAN/triggers
cat >$root/DEBIAN/control <<EOF
Package: modelrepo
Version: $2
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-The modelrepo authors} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk $root/usr | cut -f1)
Depends: ${depends#shlibs:Depends=}
Suggests: sqlite3, graphviz, python3
Section: science
Priority: optional
Description: find, repair and verify in-place hazards in neural network models
 modelrepo stores models in SQLite, finds with SQL the places where a runtime
 overwrites a buffer that is still needed, repairs them with copies, and keeps
 reference outputs to test runtimes against.
EOF
chmod -R u=rwX,go=rX $root
dpkg-deb --root-owner-group -Zgzip --build $root ..
