AC_PREREQ([2.69])
AC_INIT([mcagent], [0.1.0])
AC_CONFIG_SRCDIR([common/error.c])
AC_CONFIG_AUX_DIR([build-aux/autotools])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects serial-tests tar-ustar no-dist-gzip dist-xz -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED

PKG_CHECK_MODULES([DEPS], [
    gio-unix-2.0 >= 2.68
    jansson >= 2.14
    yaml-0.1
    libcurl >= 7.76
    ostree-1 >= 2022.7
    libarchive
    libsystemd
    libcrypto >= 3.0
])
dnl For its headers alone: the library is loaded when an RPM repository is read.
PKG_CHECK_MODULES([SOLV], [libsolv libsolvext])
DEPS_CFLAGS="$DEPS_CFLAGS $SOLV_CFLAGS"
AC_SEARCH_LIBS([dlopen], [dl])
dnl Other projects' headers are system headers, so that our warnings stay ours.
DEPS_CFLAGS=`echo " $DEPS_CFLAGS" | $SED 's/ -I/ -isystem /g'`
AC_DEFINE([GLIB_VERSION_MIN_REQUIRED], [GLIB_VERSION_2_68], [The GLib of Enterprise Linux 9])
AC_DEFINE([GLIB_VERSION_MAX_ALLOWED], [GLIB_VERSION_2_68], [The GLib of Enterprise Linux 9])
AC_DEFINE([G_LOG_DOMAIN], ["mcagent"], [The domain of our log messages])

AC_ARG_WITH([systemdsystemunitdir],
    [AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [where the units go @<:@PREFIX/lib/systemd/system@:>@])],
    [], [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

WARN_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef"
WARN_CFLAGS="$WARN_CFLAGS -Wno-unused-parameter -Wno-missing-field-initializers"
dnl Clang 14 takes a g_autoptr() that only owns its value for unused. Later ones, and gcc, know better.
AC_MSG_CHECKING([whether a cleanup function counts as the use of a variable])
plain_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -Werror=unused-variable"
AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[void release(int *);]], [[int owner __attribute__((cleanup(release))) = 0;]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no]); WARN_CFLAGS="$WARN_CFLAGS -Wno-unused-variable"])
CFLAGS=$plain_CFLAGS
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings fatal])])
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_CFLAGS])

AC_CONFIG_FILES([Makefile mcagent.spec:build-aux/mcagent.spec.in])
AC_OUTPUT
