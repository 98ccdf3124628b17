# cmocka tests, under ASan and UBSan. Each tests/unit/**/*_test.c is a program; the other C files
# there are shared by all of them.

UNIT_SOURCES := $(sort $(shell find tests/unit -name '*.c'))
UNIT_TESTS   := $(patsubst %.c,$(BUILD)/sanitized/%,$(filter %_test.c,$(UNIT_SOURCES)))
UNIT_LIBRARY := $(BUILD)/sanitized/libweir.a

$(BUILD)/sanitized/%.o: %.c | $(GENERATED)
	$(call say,ASAN,$<) $(CC) $(CPPFLAGS) $(WARNINGS) $(SANITIZE) -MD -MP -c -o $@ $<

$(UNIT_LIBRARY): $(LLHTTP_OBJECTS) $(patsubst %.c,$(BUILD)/sanitized/%.o, \
                     $(filter-out user/cli/main.c %_test.c,$(SOURCES) $(UNIT_SOURCES)))
	$(call say,AR,$@) rm -f $@; $(AR) qcs $@ $^

$(BUILD)/sanitized/%_test: $(BUILD)/sanitized/%_test.o $(UNIT_LIBRARY)
	$(call say,LINK,$@) $(CC) $(SANITIZE) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

.PHONY: unit
unit: $(UNIT_TESTS) ## Run the unit tests, or those whose path holds T=TEXT
	@for test in $(if $(T),$(foreach t,$^,$(if $(findstring $(T),$t),$t)),$^); do \
	    $$test || exit; \
	done
