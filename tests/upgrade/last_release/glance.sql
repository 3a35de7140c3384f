BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2024_1_contract01');
CREATE TABLE cached_images (
	id INTEGER NOT NULL, 
	image_id VARCHAR(36) NOT NULL, 
	last_accessed DATETIME NOT NULL, 
	last_modified DATETIME NOT NULL, 
	size BIGINT NOT NULL, 
	hits INTEGER NOT NULL, 
	checksum VARCHAR(32), 
	node_reference_id INTEGER NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT ix_cached_images_image_id_node_reference_id UNIQUE (image_id, node_reference_id), 
	FOREIGN KEY(node_reference_id) REFERENCES node_reference (node_reference_id)
);
CREATE TABLE glance_core_leases (
    id VARCHAR(36) NOT NULL, 
    holder VARCHAR(32) NOT NULL, 
    work VARCHAR(30) NOT NULL, 
    image_id VARCHAR(36), 
    expires_at DOUBLE NOT NULL, 
    details TEXT NOT NULL, 
    PRIMARY KEY (id)
);
CREATE TABLE glance_core_servers (
    id VARCHAR(32) NOT NULL, 
    owner VARCHAR(64) NOT NULL, 
    release_name VARCHAR(8) NOT NULL, 
    host VARCHAR(255) NOT NULL, 
    expires_at DOUBLE NOT NULL, 
    PRIMARY KEY (id, owner)
);
CREATE TABLE glance_core_version (
	owner VARCHAR(64) NOT NULL, 
	release_name VARCHAR(8) NOT NULL, 
	phase VARCHAR(8) NOT NULL, 
	revision VARCHAR(64) NOT NULL, 
	statements INTEGER NOT NULL, 
	is_done BOOLEAN NOT NULL, 
	run_by VARCHAR(8) NOT NULL, 
	PRIMARY KEY (owner, release_name, phase, revision)
);
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','expand','work tables',2,1,'2027.1');
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','expand','store column',3,1,'2027.1');
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','expand','listing indexes',5,1,'2027.1');
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','expand','',0,1,'2027.1');
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','migrate','',0,1,'2027.1');
INSERT INTO "glance_core_version" VALUES('glance-core','2027.1','contract','',0,1,'2027.1');
CREATE TABLE image_locations (
	id INTEGER NOT NULL, 
	image_id VARCHAR(36) NOT NULL, 
	value TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	meta_data TEXT, 
	status VARCHAR(30) DEFAULT 'active' NOT NULL, store VARCHAR(255), store_source TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(image_id) REFERENCES images (id), 
	CHECK (deleted IN (0, 1))
);
INSERT INTO "image_locations" VALUES(1,'bbedf822-31eb-4632-87ee-79f3e3f887f7','_0zsfqYWfIDrGS0pC2HsKBWNBASjTm2d_KNHDKwTKF7wg97UTLW_y518xzmvELrxOvN8Xo0Vkcfs7lZdtZ2yVxmtQKElRycUODQVyl-Y9M0=','2026-12-29 22:55:14.850995','2026-12-29 22:55:14.850995',NULL,0,'{"store": "local"}','active','local','{"store": "local"}');
INSERT INTO "image_locations" VALUES(2,'884b1ad4-3207-401d-bf35-4f6c493a166f','0yIrLaauzCCe09-LTZyFjvpMlTvYUrXs7VnU86NivTG87jXNXpAspdfT-igyD3SzRurS2QdCwuf2wKjrMtLtirTpel2M7rQonb4qmq4Uv44=','2026-12-29 22:55:14.893395','2026-12-29 22:55:14.893395',NULL,0,'{"store": "local"}','active','local','{"store": "local"}');
INSERT INTO "image_locations" VALUES(3,'a7731f70-3762-469c-8700-4cbbd13249ec','WaRGIvmpdBmHOVafJx2dpd9rOb3xgYFiVdmUIvAdhMRQfRo-0FB_kX9xuijEGwsiuXmY7r9rmJQB_6GAL1BkqQRUjOMKI7f1FnW6QGNMR8M=','2026-12-29 22:55:14.921677','2026-12-29 22:55:14.924118','2026-12-29 22:55:14.924118',1,'{"store": "local"}','pending_delete','local','{"store": "local"}');
CREATE TABLE image_members (
	id INTEGER NOT NULL, 
	image_id VARCHAR(36) NOT NULL, 
	member VARCHAR(255) NOT NULL, 
	can_share BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	status VARCHAR(20) DEFAULT 'pending' NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT image_members_image_id_member_deleted_at_key UNIQUE (image_id, member, deleted_at), 
	FOREIGN KEY(image_id) REFERENCES images (id), 
	CHECK (can_share IN (0, 1)), 
	CHECK (deleted IN (0, 1))
);
INSERT INTO "image_members" VALUES(1,'bbedf822-31eb-4632-87ee-79f3e3f887f7','p2',0,'2026-12-29 22:55:14.861898','2026-12-29 22:55:14.861898',NULL,0,'pending');
CREATE TABLE image_properties (
	id INTEGER NOT NULL, 
	image_id VARCHAR(36) NOT NULL, 
	name VARCHAR(255) NOT NULL, 
	value TEXT, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT ix_image_properties_image_id_name UNIQUE (image_id, name), 
	FOREIGN KEY(image_id) REFERENCES images (id), 
	CHECK (deleted IN (0, 1))
);
INSERT INTO "image_properties" VALUES(1,'bbedf822-31eb-4632-87ee-79f3e3f887f7','os_distro','debian','2026-12-29 22:55:14.550773','2026-12-29 22:55:14.550773',NULL,0);
INSERT INTO "image_properties" VALUES(2,'884b1ad4-3207-401d-bf35-4f6c493a166f','os_distro','debian','2026-12-29 22:55:14.865800','2026-12-29 22:55:14.865800',NULL,0);
INSERT INTO "image_properties" VALUES(3,'884b1ad4-3207-401d-bf35-4f6c493a166f','os_glance_import_task','a5e1e881-4601-4dfc-bb66-dc52462738a3','2026-12-29 22:55:14.881448','2026-12-29 22:55:14.893395','2026-12-29 22:55:14.893395',1);
INSERT INTO "image_properties" VALUES(4,'884b1ad4-3207-401d-bf35-4f6c493a166f','os_glance_importing_to_stores','','2026-12-29 22:55:14.881448','2026-12-29 22:55:14.893395',NULL,0);
INSERT INTO "image_properties" VALUES(5,'884b1ad4-3207-401d-bf35-4f6c493a166f','os_glance_failed_import','','2026-12-29 22:55:14.881448','2026-12-29 22:55:14.881448',NULL,0);
INSERT INTO "image_properties" VALUES(6,'5ee8a981-788f-4289-9418-02cb933484b7','os_distro','debian','2026-12-29 22:55:14.909111','2026-12-29 22:55:14.909111',NULL,0);
INSERT INTO "image_properties" VALUES(7,'a7731f70-3762-469c-8700-4cbbd13249ec','os_distro','debian','2026-12-29 22:55:14.915936','2026-12-29 22:55:14.924118','2026-12-29 22:55:14.924118',1);
CREATE TABLE image_tags (
	id INTEGER NOT NULL, 
	image_id VARCHAR(36) NOT NULL, 
	value VARCHAR(255) NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(image_id) REFERENCES images (id), 
	CHECK (deleted IN (0, 1))
);
INSERT INTO "image_tags" VALUES(1,'bbedf822-31eb-4632-87ee-79f3e3f887f7','lts','2026-12-29 22:55:14.550773','2026-12-29 22:55:14.550773',NULL,0);
INSERT INTO "image_tags" VALUES(2,'884b1ad4-3207-401d-bf35-4f6c493a166f','lts','2026-12-29 22:55:14.865800','2026-12-29 22:55:14.865800',NULL,0);
INSERT INTO "image_tags" VALUES(3,'5ee8a981-788f-4289-9418-02cb933484b7','lts','2026-12-29 22:55:14.909111','2026-12-29 22:55:14.909111',NULL,0);
INSERT INTO "image_tags" VALUES(4,'a7731f70-3762-469c-8700-4cbbd13249ec','lts','2026-12-29 22:55:14.915936','2026-12-29 22:55:14.924118','2026-12-29 22:55:14.924118',1);
CREATE TABLE images (
	id VARCHAR(36) NOT NULL, 
	name VARCHAR(255), 
	size INTEGER, 
	status VARCHAR(30) NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	disk_format VARCHAR(20), 
	container_format VARCHAR(20), 
	checksum VARCHAR(32), 
	owner VARCHAR(255), 
	min_disk INTEGER NOT NULL, 
	min_ram INTEGER NOT NULL, 
	protected BOOLEAN DEFAULT 0 NOT NULL, 
	virtual_size INTEGER, 
	visibility VARCHAR(9) DEFAULT 'shared' NOT NULL, 
	os_hidden BOOLEAN DEFAULT 0 NOT NULL, 
	os_hash_algo VARCHAR(64), 
	os_hash_value VARCHAR(128), 
	PRIMARY KEY (id)
);
INSERT INTO "images" VALUES('bbedf822-31eb-4632-87ee-79f3e3f887f7','uploaded',21,'active','2026-12-29 22:55:14.550773','2026-12-29 22:55:14.850995',NULL,0,'raw','bare','0af86e5b3cc429e9cc6851761232debe','p1',0,0,0,21,'shared',0,'sha512','b0fd41fb609d8968732f0e215a5162a5ed13ad13a7339db8efd00b31589351473bbbb9bdde783fc78be83cf0184679787fe555e7549ada257e05ff43cc53c519');
INSERT INTO "images" VALUES('884b1ad4-3207-401d-bf35-4f6c493a166f','imported',21,'active','2026-12-29 22:55:14.865800','2026-12-29 22:55:14.893395',NULL,0,'raw','bare','210d8196e0a33e1a0ef78e87d7240d51','p1',0,0,0,21,'shared',0,'sha512','e9c15eed9578cd7e251f23444cef750c85d973393a5825f6c04257ab7ccdc37b70f12fff0f07daedb2fdb4ea01618b2e303b530b96ce6262e2822f38769bf0db');
INSERT INTO "images" VALUES('5ee8a981-788f-4289-9418-02cb933484b7','staged',19,'uploading','2026-12-29 22:55:14.909111','2026-12-29 22:55:14.914974',NULL,0,'raw','bare',NULL,'p1',0,0,0,NULL,'shared',0,NULL,NULL);
INSERT INTO "images" VALUES('a7731f70-3762-469c-8700-4cbbd13249ec','deleted',20,'pending_delete','2026-12-29 22:55:14.915936','2026-12-29 22:55:14.924118','2026-12-29 22:55:14.924118',1,'raw','bare','b887155c6dead701e99c32c1c9b87a06','p1',0,0,0,20,'shared',0,'sha512','ca2baa77ab0e3c0ac9ee1015ca451bd2659da80e158b528b0b90aac73778fd9777af030f174163b03b47e8ddb68f3d7fc1da063300f6955468bf11f5170b647e');
CREATE TABLE metadef_namespace_resource_types (
	resource_type_id INTEGER NOT NULL, 
	namespace_id INTEGER NOT NULL, 
	properties_target VARCHAR(80), 
	prefix VARCHAR(80), 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (resource_type_id, namespace_id), 
	FOREIGN KEY(namespace_id) REFERENCES metadef_namespaces (id), 
	FOREIGN KEY(resource_type_id) REFERENCES metadef_resource_types (id)
);
CREATE TABLE metadef_namespaces (
	id INTEGER NOT NULL, 
	namespace VARCHAR(80) NOT NULL, 
	display_name VARCHAR(80), 
	description TEXT, 
	visibility VARCHAR(32), 
	protected BOOLEAN, 
	owner VARCHAR(255) NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (id), 
	CONSTRAINT uq_metadef_namespaces_namespace UNIQUE (namespace), 
	CHECK (protected IN (0, 1))
);
CREATE TABLE metadef_objects (
	id INTEGER NOT NULL, 
	namespace_id INTEGER NOT NULL, 
	name VARCHAR(80) NOT NULL, 
	description TEXT, 
	required TEXT, 
	json_schema TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (id), 
	CONSTRAINT uq_metadef_objects_namespace_id_name UNIQUE (namespace_id, name), 
	FOREIGN KEY(namespace_id) REFERENCES metadef_namespaces (id)
);
CREATE TABLE metadef_properties (
	id INTEGER NOT NULL, 
	namespace_id INTEGER NOT NULL, 
	name VARCHAR(80) NOT NULL, 
	json_schema TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (id), 
	CONSTRAINT uq_metadef_properties_namespace_id_name UNIQUE (namespace_id, name), 
	FOREIGN KEY(namespace_id) REFERENCES metadef_namespaces (id)
);
CREATE TABLE metadef_resource_types (
	id INTEGER NOT NULL, 
	name VARCHAR(80) NOT NULL, 
	protected BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (id), 
	CONSTRAINT uq_metadef_resource_types_name UNIQUE (name), 
	CHECK (protected IN (0, 1))
);
CREATE TABLE metadef_tags (
	id INTEGER NOT NULL, 
	namespace_id INTEGER NOT NULL, 
	name VARCHAR(80) NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	PRIMARY KEY (id), 
	CONSTRAINT uq_metadef_tags_namespace_id_name UNIQUE (namespace_id, name), 
	FOREIGN KEY(namespace_id) REFERENCES metadef_namespaces (id)
);
CREATE TABLE node_reference (
	node_reference_id INTEGER NOT NULL, 
	node_reference_url VARCHAR(255) NOT NULL, 
	PRIMARY KEY (node_reference_id), 
	CONSTRAINT uq_node_reference_node_reference_url UNIQUE (node_reference_url)
);
CREATE TABLE task_info (
	task_id VARCHAR(36) NOT NULL, 
	input TEXT, 
	result TEXT, 
	message TEXT, 
	PRIMARY KEY (task_id), 
	FOREIGN KEY(task_id) REFERENCES tasks (id)
);
INSERT INTO "task_info" VALUES('a5e1e881-4601-4dfc-bb66-dc52462738a3','{"image_id": "884b1ad4-3207-401d-bf35-4f6c493a166f", "import_req": {"method": {"name": "glance-direct"}}, "backend": ["local"]}','{"image_id": "884b1ad4-3207-401d-bf35-4f6c493a166f"}','');
CREATE TABLE tasks (
	id VARCHAR(36) NOT NULL, 
	type VARCHAR(30) NOT NULL, 
	status VARCHAR(30) NOT NULL, 
	owner VARCHAR(255) NOT NULL, 
	expires_at DATETIME, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME, 
	deleted_at DATETIME, 
	deleted BOOLEAN NOT NULL, 
	image_id VARCHAR(36), 
	request_id VARCHAR(64), 
	user_id VARCHAR(64), 
	PRIMARY KEY (id), 
	CHECK (deleted IN (0, 1))
);
INSERT INTO "tasks" VALUES('a5e1e881-4601-4dfc-bb66-dc52462738a3','api_image_import','success','p1','2026-12-31 22:55:14.897520','2026-12-29 22:55:14.876439','2026-12-29 22:55:14.897520',NULL,0,'884b1ad4-3207-401d-bf35-4f6c493a166f',NULL,'u1');
CREATE INDEX owner_image_idx ON images (owner);
CREATE INDEX updated_at_image_idx ON images (updated_at);
CREATE INDEX ix_images_deleted ON images (deleted);
CREATE INDEX checksum_image_idx ON images (checksum);
CREATE INDEX created_at_image_idx ON images (created_at);
CREATE INDEX visibility_image_idx ON images (visibility);
CREATE INDEX os_hidden_image_idx ON images (os_hidden);
CREATE INDEX os_hash_value_image_idx ON images (os_hash_value);
CREATE INDEX ix_tasks_owner ON tasks (owner);
CREATE INDEX ix_tasks_status ON tasks (status);
CREATE INDEX ix_tasks_type ON tasks (type);
CREATE INDEX ix_tasks_image_id ON tasks (image_id);
CREATE INDEX ix_tasks_deleted ON tasks (deleted);
CREATE INDEX ix_tasks_updated_at ON tasks (updated_at);
CREATE INDEX ix_metadef_namespaces_owner ON metadef_namespaces (owner);
CREATE INDEX ix_image_properties_image_id ON image_properties (image_id);
CREATE INDEX ix_image_properties_deleted ON image_properties (deleted);
CREATE INDEX ix_image_tags_image_id_tag_value ON image_tags (image_id, value);
CREATE INDEX ix_image_tags_image_id ON image_tags (image_id);
CREATE INDEX ix_image_locations_image_id ON image_locations (image_id);
CREATE INDEX ix_image_locations_deleted ON image_locations (deleted);
CREATE INDEX ix_image_members_image_id ON image_members (image_id);
CREATE INDEX ix_image_members_deleted ON image_members (deleted);
CREATE INDEX ix_image_members_image_id_member ON image_members (image_id, member);
CREATE INDEX ix_metadef_objects_name ON metadef_objects (name);
CREATE INDEX ix_metadef_properties_name ON metadef_properties (name);
CREATE INDEX ix_metadef_tags_name ON metadef_tags (name);
CREATE INDEX ix_metadef_ns_res_types_namespace_id ON metadef_namespace_resource_types (namespace_id);
CREATE INDEX ix_glance_core_locations_store ON image_locations (store, id);
CREATE INDEX ix_glance_core_images_listed ON images (deleted, os_hidden, created_at, id, status);
CREATE INDEX ix_glance_core_images_visibility ON images (visibility, deleted, os_hidden, created_at, id, status);
CREATE INDEX ix_glance_core_images_owner ON images (owner, deleted, os_hidden, created_at, id, status);
CREATE INDEX ix_glance_core_images_name ON images (name);
CREATE INDEX ix_glance_core_members_member ON image_members (member, image_id, deleted, status);
COMMIT;
