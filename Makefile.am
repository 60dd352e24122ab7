AM_CPPFLAGS = -include config.h -I$(srcdir) \
	-DMCA_DEFAULTS_DIR='"$(prefix)/lib/mcagent"'
AM_CFLAGS = -std=c11 $(WARN_CFLAGS) $(SANITIZER_CFLAGS) $(DEPS_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr
LDADD = libmca.a $(DEPS_LIBS)

# Everything but main(), so that the unit tests link the code that ships.
noinst_LIBRARIES = libmca.a
libmca_a_SOURCES = \
	common/accounts.c common/accounts.h \
	common/backoff.c common/backoff.h \
	common/change.c common/change.h \
	common/collections.c common/collections.h \
	common/contents.c common/contents.h \
	common/data-url.c common/data-url.h \
	common/digest.c common/digest.h \
	common/document.c common/document.h \
	common/error.c common/error.h \
	common/findings.c common/findings.h \
	common/grub-env.c common/grub-env.h \
	common/ignition-entries.c common/ignition-entries.h \
	common/ignition-v2.c common/ignition-v2.h \
	common/ignition.c common/ignition.h \
	common/image-ref.c common/image-ref.h \
	common/inode.c common/inode.h \
	common/json.c common/json.h \
	common/kargs.c common/kargs.h \
	common/ledger.c common/ledger.h \
	common/limits.h \
	common/machine-config.c common/machine-config.h \
	common/manifests.c common/manifests.h \
	common/oci.c common/oci.h \
	common/os-release.c common/os-release.h \
	common/os-spec.c common/os-spec.h \
	common/overlay.c common/overlay.h \
	common/paths.h \
	common/places.c common/places.h \
	common/progress.h \
	common/registries.c common/registries.h \
	common/schema.c common/schema.h \
	common/steps.c common/steps.h \
	common/text.c common/text.h \
	common/toml.c common/toml.h \
	common/tree.c common/tree.h \
	common/unit-file.c common/unit-file.h \
	common/yaml-reader.c common/yaml-reader.h \
	common/yaml-writer.c common/yaml-writer.h \
	daemon/announce.c daemon/announce.h \
	daemon/cli/cli.c daemon/cli/cli.h \
	daemon/cli/control.c \
	daemon/cli/diff.c daemon/cli/diff.h \
	daemon/cli/meter.c daemon/cli/meter.h \
	daemon/cli/once.c \
	daemon/cli/print.c daemon/cli/print.h \
	daemon/cli/render.c \
	daemon/cli/rollback.c \
	daemon/cli/status.c \
	daemon/cli/steps.c \
	daemon/drift.c daemon/drift.h \
	daemon/engine/commit.c \
	daemon/engine/engine.c daemon/engine/engine.h \
	daemon/engine/gate.c \
	daemon/engine/pass.h \
	daemon/engine/planning.c daemon/engine/planning.h \
	daemon/engine/prepare.c \
	daemon/engine/preview.c \
	daemon/engine/reboot.c \
	daemon/engine/revert.c \
	daemon/engine/rollback.c \
	daemon/engine/state-file.c \
	daemon/engine/state.c daemon/engine/state.h \
	daemon/engine/survival.c daemon/engine/survival.h \
	daemon/engine/tags.c daemon/engine/tags.h \
	daemon/engine/verify.c \
	daemon/host/boot.c daemon/host/boot.h \
	daemon/host/bus.c daemon/host/bus.h \
	daemon/host/disk.c daemon/host/disk.h \
	daemon/host/fd.c daemon/host/fd.h \
	daemon/host/force.c daemon/host/force.h \
	daemon/host/health-network.c \
	daemon/host/health-programs.c \
	daemon/host/health-units.c \
	daemon/host/health.h \
	daemon/host/host.c daemon/host/host.h \
	daemon/host/inode-writer.c daemon/host/inode-writer.h \
	daemon/host/journal.c daemon/host/journal.h \
	daemon/host/locate.c daemon/host/locate.h \
	daemon/host/shadow.c daemon/host/shadow.h \
	daemon/host/state-dir.c daemon/host/state-dir.h \
	daemon/host/systemd.c daemon/host/systemd.h \
	daemon/host/transaction.c daemon/host/transaction.h \
	daemon/kube/api.c daemon/kube/api.h \
	daemon/kube/cluster.c daemon/kube/cluster.h \
	daemon/kube/connection.c daemon/kube/connection.h \
	daemon/kube/kubeconfig.c daemon/kube/kubeconfig.h \
	daemon/kube/node-health.c daemon/kube/node-health.h \
	daemon/kube/node-json.c daemon/kube/node-json.h \
	daemon/kube/node-watch.c daemon/kube/node-watch.h \
	daemon/kube/reporter.c daemon/kube/reporter.h \
	daemon/kube/retry.c daemon/kube/retry.h \
	daemon/kube/target.c daemon/kube/target.h \
	daemon/kube/transfers.c daemon/kube/transfers.h \
	daemon/log.c daemon/log.h \
	daemon/os/boot-order.c daemon/os/boot-order.h \
	daemon/os/commit-tree.c daemon/os/commit-tree.h \
	daemon/os/compose.c daemon/os/compose.h \
	daemon/os/deployments.c daemon/os/deployments.h \
	daemon/os/layer.c daemon/os/layer.h \
	daemon/os/layout.c daemon/os/layout.h \
	daemon/os/mtree.c daemon/os/mtree.h \
	daemon/os/native.c daemon/os/native.h \
	daemon/os/origin.c daemon/os/origin.h \
	daemon/os/os.c daemon/os/os.h \
	daemon/os/pull.c daemon/os/pull.h \
	daemon/os/staging-live.c \
	daemon/os/staging-offline.c \
	daemon/os/staging.h \
	daemon/os/store.c daemon/os/store.h \
	daemon/os/sysroot.c daemon/os/sysroot.h \
	daemon/os/tar-stream.c daemon/os/tar-stream.h \
	daemon/registry/auth.c daemon/registry/auth.h \
	daemon/registry/client.c daemon/registry/client.h \
	daemon/registry/endpoint.c daemon/registry/endpoint.h \
	daemon/registry/http.c daemon/registry/http.h \
	daemon/registry/lookup.c daemon/registry/lookup.h \
	daemon/service.c daemon/service.h \
	daemon/settings.c daemon/settings.h \
	daemon/source/scan.c daemon/source/scan.h \
	daemon/source/source.c daemon/source/source.h \
	daemon/source/watch.c daemon/source/watch.h \
	daemon/worker.c daemon/worker.h \
	policy/bootable.c policy/bootable.h \
	policy/disruption.c policy/disruption.h \
	policy/extension-trees.c policy/extension-trees.h \
	policy/health.c policy/health.h \
	policy/live-image.c policy/live-image.h \
	policy/next-tree.c policy/next-tree.h \
	policy/node-protocol.c policy/node-protocol.h \
	policy/plan/adopt.c \
	policy/plan/compare.c \
	policy/plan/draft.c policy/plan/draft.h \
	policy/plan/enablement.c policy/plan/enablement.h \
	policy/plan/live.c \
	policy/plan/originals.c \
	policy/plan/os.c \
	policy/plan/plan.c policy/plan/plan.h \
	policy/plan/preflight.c \
	policy/plan/storage.c \
	policy/plan/units.c \
	policy/plan/users.c \
	policy/registries-change.c policy/registries-change.h \
	policy/render/merge.c policy/render/merge.h \
	policy/render/pool.c policy/render/pool.h \
	policy/render/render.c policy/render/render.h \
	policy/render/streams.c policy/render/streams.h \
	policy/unit-search.c policy/unit-search.h

check_PROGRAMS = \
	tests/unit/test-backoff \
	tests/unit/test-contents \
	tests/unit/test-document \
	tests/unit/test-health \
	tests/unit/test-image-ref \
	tests/unit/test-kargs \
	tests/unit/test-node-protocol \
	tests/unit/test-oci \
	tests/unit/test-os-release \
	tests/unit/test-plan \
	tests/unit/test-registries \
	tests/unit/test-toml

include build-aux/registry.am
include build-aux/rpm-ostree.am
include build-aux/import.am
include build-aux/streams.am
include build-aux/input.am

bin_PROGRAMS = mcagent
mcagent_SOURCES = daemon/main.c

nodist_systemdsystemunit_DATA = units/mcagent.service units/mcagent-commit.service units/mcagent-repair.service \
	units/mcagent-deadline.service
dist_systemdsystemunit_DATA = units/mcagent-deadline.timer
presetdir = $(systemdsystemunitdir)-preset
dist_preset_DATA = units/80-mcagent.preset
defaultsdir = $(prefix)/lib/mcagent
dist_defaults_DATA = units/mcagent.conf units/grub-fallback.cfg

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) units && $(SED) 's|@bindir[@]|$(bindir)|g' $< >$@

EXTRA_DIST = $(nodist_systemdsystemunit_DATA:=.in) README.md docs examples policy/cluster
CLEANFILES = $(nodist_systemdsystemunit_DATA)
