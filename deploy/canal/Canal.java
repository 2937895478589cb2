import com.alibaba.otter.canal.common.alarm.LogAlarmHandler;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.instance.core.CanalInstance;
import com.alibaba.otter.canal.instance.core.CanalMQConfig;
import com.alibaba.otter.canal.instance.spring.CanalInstanceWithSpring;
import com.alibaba.otter.canal.meta.FileMixedMetaManager;
import com.alibaba.otter.canal.parse.ha.HeartBeatHAController;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.inbound.mysql.tsdb.MemoryTableMeta;
import com.alibaba.otter.canal.parse.index.FailbackLogPositionManager;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.index.MetaLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.server.CanalMQStarter;
import com.alibaba.otter.canal.server.embedded.CanalServerWithEmbedded;
import com.alibaba.otter.canal.sink.entry.EntryEventSink;
import com.alibaba.otter.canal.store.memory.MemoryEventStoreWithBuffer;
import com.alibaba.otter.canal.store.model.BatchMode;
import java.io.FileInputStream;
import java.net.InetSocketAddress;
import java.util.Properties;
import org.slf4j.LoggerFactory;

/**
 * Runs one Canal instance that sends to Kafka, from a file of Canal's own settings. It stands in for Canal's launcher,
 * which is not on Maven Central. Reading the binlog, and making and sending the messages, are left to Canal.
 */
public class Canal {
    private static final String DESTINATION = "tests";
    private static final Properties settings = new Properties();

    public static void main(String[] args) throws Exception {
        ((ch.qos.logback.classic.Logger) LoggerFactory.getLogger("ROOT")).setLevel(ch.qos.logback.classic.Level.WARN);
        try (var file = new FileInputStream(args[0])) {
            settings.load(file);
        }
        var producer = new CanalKafkaProducer();
        producer.init(settings);
        var server = CanalServerWithEmbedded.instance();
        server.setCanalInstanceGenerator(destination -> instance());
        server.start();
        server.start(DESTINATION);
        new CanalMQStarter(producer).start(DESTINATION);
    }

    private static CanalInstance instance() {
        var store = new MemoryEventStoreWithBuffer();
        store.setBatchMode(BatchMode.MEMSIZE);
        store.setRaw(!flag("canal.mq.flatMessage", true));
        var sink = new EntryEventSink();
        sink.setEventStore(store);
        var cursors = new FileMixedMetaManager();
        cursors.setDataDir(".");
        var parser = parser();
        parser.setEventSink(sink);
        parser.setLogPositionManager(new FailbackLogPositionManager(new MemoryLogPositionManager(), new MetaLogPositionManager(cursors)));

        var instance = new CanalInstanceWithSpring();
        instance.setDestination(DESTINATION);
        instance.setEventParser(parser);
        instance.setEventSink(sink);
        instance.setEventStore(store);
        instance.setMetaManager(cursors);
        instance.setAlarmHandler(new LogAlarmHandler());
        instance.setMqConfig(routing());
        return instance;
    }

    private static MysqlEventParser parser() {
        var parser = flag("canal.instance.tsdb.enable", true) ? new ParserThatFollowsDdl() : new MysqlEventParser();
        String[] address = settings.getProperty("canal.instance.master.address").split(":");
        parser.setMasterInfo(new AuthenticationInfo(new InetSocketAddress(address[0], Integer.parseInt(address[1])),
                settings.getProperty("canal.instance.dbUsername"), settings.getProperty("canal.instance.dbPassword")));
        parser.setMasterPosition(new EntryPosition());
        parser.setDestination(DESTINATION);
        parser.setHaController(new HeartBeatHAController());
        parser.setSlaveId(number("canal.instance.mysql.slaveId"));
        parser.setIsGTIDMode(flag("canal.instance.gtidon", false));
        parser.setConnectionCharset(settings.getProperty("canal.instance.connectionCharset", "UTF-8"));
        parser.setEventFilter(new AviaterRegexFilter(settings.getProperty("canal.instance.filter.regex")));
        parser.setFieldFilter(settings.getProperty("canal.instance.filter.field", ""));
        parser.setFieldBlackFilter(settings.getProperty("canal.instance.filter.black.field", ""));
        parser.setFilterQueryDdl(flag("canal.instance.filter.query.ddl", false));
        parser.setFilterQueryDml(flag("canal.instance.filter.query.dml", false));
        parser.setParallelThreadSize(1);
        return parser;
    }

    private static CanalMQConfig routing() {
        var routing = new CanalMQConfig();
        routing.setTopic(settings.getProperty("canal.mq.topic"));
        routing.setDynamicTopic(settings.getProperty("canal.mq.dynamicTopic"));
        routing.setPartition(number("canal.mq.partition"));
        routing.setPartitionsNum(number("canal.mq.partitionsNum"));
        routing.setPartitionHash(settings.getProperty("canal.mq.partitionHash"));
        return routing;
    }

    private static boolean flag(String name, boolean otherwise) {
        return Boolean.parseBoolean(settings.getProperty(name, String.valueOf(otherwise)));
    }

    private static Integer number(String name) {
        return settings.containsKey(name) ? Integer.valueOf(settings.getProperty(name)) : null;
    }

    /** Learns the tables' columns from the DDL in the binlog, as Canal does by default, but keeps no history on disk. */
    private static class ParserThatFollowsDdl extends MysqlEventParser {
        ParserThatFollowsDdl() {
            tableMetaTSDB = new MemoryTableMeta() {
                @Override
                public boolean rollback(EntryPosition position) {
                    return true;
                }
            };
        }
    }
}
