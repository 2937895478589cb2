servers = ../../deploy/servers.sh
example = ../../examples/spring/pom.xml
# A JDK's javac is often a link from /usr/bin.
java_home = $(realpath $(dir $(realpath $(shell $(servers) jdk)))..)
# These builds are too short for the optimising compiler to pay.
mvn = JAVA_HOME='$(java_home)' MAVEN_OPTS="-XX:TieredStopAtLevel=1 -Djansi.noreset=true $$MAVEN_OPTS" \
	'$(shell $(servers) maven)' --batch-mode --quiet -Dmaven.compiler.failOnWarning $(MVNFLAGS)

.PHONY: lint test example
.SILENT:
.NOTPARALLEL:

# Both poms compile with -Xlint:all, and failOnWarning is -Werror. Classes that are left would not be looked at again.
lint:
	rm -rf target/classes target/test-classes $(dir $(example))target/classes
	$(mvn) checkstyle:check install
	$(mvn) --file $(example) compile

# Needs REBUILDER_TEST_MYSQL. MVNFLAGS=-Dspring-boot.version=3.5.16 tests on the previous Spring Boot.
test:
	$(mvn) -DskipTests=false test

example:
	$(mvn) -Dmaven.test.skip install
	$(mvn) --file $(example) package
