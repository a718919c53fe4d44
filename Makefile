EXTENSION = idem
MODULE_big = idem
VERSION_FILE := $(dir $(firstword $(MAKEFILE_LIST)))idem.control
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(VERSION_FILE))
SYMBOL_SUFFIX = $(subst .,_,$(EXTVERSION))

# A delta is a directory OLD--NEW.  Each OLD is a release, and gets an update script.
DELTAS := $(shell ls $(dir $(VERSION_FILE))src/extension/updates | sort -t. -k1,1n -k2,2n)
RELEASES = $(foreach delta,$(DELTAS),$(firstword $(subst --, ,$(delta))))

DATA_built = idem--$(EXTVERSION).sql $(RELEASES:%=idem--%--$(EXTVERSION).sql)
OBJS = idem.o $(patsubst %.c,%.o,$(sort $(wildcard src/*/*.c)))
PG_CPPFLAGS = -I$(srcdir)/src -DIDEM_SYMBOL_SUFFIX=$(SYMBOL_SUFFIX) -DIDEM_VERSION=\"$(EXTVERSION)\"
SHLIB_LINK = -lcrypto
EXTRA_CLEAN = $(OBJS:.o=.d)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=idem --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS) --inputdir=test
NO_INSTALLCHECK = 1

# Nothing here gains from being inlined by the JIT, so do not require clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# Before 16 every symbol is exported, and another library's could take the place of ours.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,-Bsymbolic
endif

# conda-forge's servers name a compiler, a warning and a header that may not be here.
ifneq ($(findstring -conda-,$(CC)),)
CC = gcc
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
override CPPFLAGS += -idirafter $(srcdir)/scripts/conda
endif

# The compiler lists the headers of each object.
override CFLAGS += -MMD -MP
-include $(OBJS:.o=.d)
$(OBJS): Makefile idem.control

# The scripts are assembled as src/extension/first.sql describes.  A feature's SQL
# may use the shared directories', and admin's may use any.
sources = $(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/src/,$(1)))))
FIRST = src/extension/first.sql
TABLES = $(call sources,*/tables.sql)
SHARED = $(call sources,call/*.sql store/*.sql txn/*.sql guard/*.sql)
ADMIN = $(call sources,admin/*.sql)
FEATURES = $(filter-out src/extension/% $(TABLES) $(SHARED) $(ADMIN),$(call sources,*/*.sql))
CURRENT = $(SHARED) $(FEATURES) $(ADMIN) src/extension/old_grants.sql src/extension/last.sql

ASSEMBLER = src/extension/assemble.awk idem.control $(call sources,*/*.[ch])
assemble = awk -v symbol_suffix=$(SYMBOL_SUFFIX) -f $^ >$@

# The files of a release's delta and of all later ones.
deltas_since = $(foreach delta,$(shell printf '%s\n' $(DELTAS) | sed -n '/^$(1)--/,$$p'),\
	$(call sources,extension/updates/$(delta)/*.sql))

idem--$(EXTVERSION).sql: $(ASSEMBLER) $(FIRST) $(TABLES) $(CURRENT)
	@$(assemble)

.SECONDEXPANSION:
idem--%--$(EXTVERSION).sql: $(ASSEMBLER) $(FIRST) src/extension/update_begin.sql \
		$$(call deltas_since,$$*) $(CURRENT) src/extension/update_end.sql
	@$(assemble)

# As PGXS's own rule, but every test file gets a fresh database.
installcheck: $(REGRESS:%=regress-%) $(ISOLATION:%=isolation-%)

regress-%:
	$(pg_regress_installcheck) $(REGRESS_OPTS) $*

isolation-%:
	$(pg_isolation_regress_installcheck) $(ISOLATION_OPTS) $*

ifneq ($(filter installcheck,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

# The layout of a CloudNativePG extension image, under DESTDIR.
install-image: all
	$(MKDIR_P) '$(DESTDIR)/lib' '$(DESTDIR)/share/extension'
	$(INSTALL_SHLIB) $(shlib) '$(DESTDIR)/lib'
	$(INSTALL_DATA) $(srcdir)/idem.control $(DATA_built) '$(DESTDIR)/share/extension'

# The last commit, as PGXN wants it.
DISTVERSION = $(shell sed -n '/"version"/{s/.*: "\(.*\)".*/\1/p;q;}' META.json)
DISTDIR = .

dist:
	git archive --prefix=idem-$(DISTVERSION)/ --output=$(DISTDIR)/idem-$(DISTVERSION).zip HEAD

.PHONY: dist install-image installcheck
