AM_CPPFLAGS = -include config.h -I$(srcdir) \
	-DMCA_BINDIR='"$(bindir)"' -DMCA_DEFAULTS_DIR='"$(prefix)/lib/mcagent"'
AM_CFLAGS = -std=c11 $(WARN_CFLAGS) $(SANITIZER_CFLAGS) $(DEPS_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr
LDADD = libmca.a $(DEPS_LIBS)

# Everything but main(), so that the unit tests link the code that ships.
noinst_LIBRARIES = libmca.a
libmca_a_SOURCES =
check_PROGRAMS =

include build-aux/core.am
include build-aux/kube.am
include build-aux/os.am

bin_PROGRAMS = mcagent
mcagent_SOURCES = daemon/main.c

nodist_systemdsystemunit_DATA = units/mcagent.service units/mcagent-commit.service units/mcagent-repair.service
presetdir = $(systemdsystemunitdir)-preset
dist_preset_DATA = units/80-mcagent.preset
defaultsdir = $(prefix)/lib/mcagent
dist_defaults_DATA = units/mcagent.conf

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) units && $(SED) 's|@bindir[@]|$(bindir)|g' $< >$@

EXTRA_DIST = $(nodist_systemdsystemunit_DATA:=.in)
CLEANFILES = $(nodist_systemdsystemunit_DATA)
