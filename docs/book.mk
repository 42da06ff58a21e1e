# The manual. docs/development.md describes this target.
.PHONY: book

BOOK := $(TARGET)/book
BOOK_TOOLS := $(TARGET)/book-tools

check-beside-cluster: book

# The built pages are checked, so a link to a page that SUMMARY.md leaves out fails too.
ifneq ($(wildcard $(BOOK_TOOLS)/bin/lychee)$(shell command -v micromamba),)
book: $(BOOK_TOOLS)/bin/lychee
	$(BOOK_TOOLS)/bin/mdbook build docs --dest-dir $(BOOK)
	$(BOOK_TOOLS)/bin/lychee --offline --include-fragments --no-progress --root-dir $(BOOK) \
	  --index-files index.html README.md $(BOOK)/*.html
else
book:
	@echo 'SKIPPED: the manual was not built, because that needs micromamba.'; [ "$$CI" != true ]
endif

$(BOOK_TOOLS)/bin/lychee:
	micromamba create -y -q -p $(BOOK_TOOLS) --override-channels -c conda-forge mdbook=0.5 lychee=0.23
